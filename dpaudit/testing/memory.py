"""The witnesses that one assertion has found, kept as files that can be committed."""

import glob
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dpaudit import storage
from dpaudit.results import AuditResult, Witness


@dataclass(frozen=True)
class WitnessFiles:
    """NAME.json holds the first witness; those of other bugs go to NAME.2.json, NAME.3.json..."""

    path: Path
    witnesses: dict[Path, Witness]

    @classmethod
    def load(cls, path: Path, neighbours: Any, user_event: Any) -> "WitnessFiles":
        __tracebackhide__ = True
        pattern = f"{glob.escape(path.stem)}.[0-9]*{glob.escape(path.suffix)}"
        files = [file for file in (path, *sorted(path.parent.glob(pattern))) if file.exists()]
        witnesses = {}
        for file in files:
            try:
                witnesses[file] = storage.load_witness(file, neighbours, user_event)
            except (OSError, ValueError) as error:
                raise ValueError(
                    f"A stored witness cannot be used: {error}\nRestore {file} from version "
                    "control, or delete it to let the test search afresh."
                ) from None
        return cls(path, witnesses)

    def keep(self, result: AuditResult) -> str:
        """Store the witness unless it is here already, and say what became of it."""
        found = result.witness
        for file, witness in self.witnesses.items():
            if witness.words == found.words and str(witness.event) == str(found.event):
                return f"This witness is already stored in {file}"
        file, number = self.path, 1
        while file.exists():
            number += 1
            file = self.path.with_suffix(f".{number}{self.path.suffix}")
        try:
            storage.save_witness(found, file)
        except (OSError, ValueError) as error:
            # The violation is the news; a read-only checkout must not hide it.
            return f"The witness could not be stored in {file}: {error}"
        advice = (
            "It contains your data: mind that before you commit it."
            if result.holds_user_data
            else "Commit it, and later runs will try it first."
        )
        return f"The witness is stored in {file}\n{advice}"
