"""Audit and trace diffprivlib's tools and models and OpenDP's measurements, under both relations.

    python -m benchmarks.libraries [--out FOLDER] [NAME ...]

Each is audited on clean tables and, unless it fell there, on dirty ones. Where a violation only
shows that one input raises, the audit is made again with that exception ruled out.
"""

import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path

import dpaudit
from benchmarks.libraries import diffprivlib_cases, opendp_cases
from benchmarks.libraries.cases import CHANGES, Case, padded, repaired
from benchmarks.tables import chosen, parser_for, print_header, print_row

CASES: dict[str, Case] = {
    **{f"diffprivlib {name}": case for name, case in diffprivlib_cases.CASES.items()},
    **{f"OpenDP {name}": case for name, case in opendp_cases.CASES.items()},
}
ALPHA = 0.05 / (len(CASES) * len(CHANGES) * 4)
"""Under a relation, a case has at most four audits: clean and dirty, each perhaps twice."""
TRACE = {"pairs": 12, "seconds": 20}


@dataclass
class Findings:
    """What became of one case under one relation."""

    clean: str = ""
    dirty: str = ""
    traced: str = ""
    error: str = ""
    """Why the cells that are empty got no verdict."""
    details: list[str] = field(default_factory=list)
    audits: int = 0
    runs: int = 0
    seconds: float = 0.0


class Examination:
    """One case under one relation."""

    def __init__(self, name: str, change: str, share: float, seed: int) -> None:
        self.case, self.change, self.seed = CASES[name], change, seed
        self.subject, self.claim = self.case.build(change, self.case.size)
        self.samples, self.found = round(share * self.case.samples), Findings()

    def tables(self, dirty: bool) -> dpaudit.DataFrames:
        return dpaudit.DataFrames(
            self.case.columns, self.case.size, change=self.change, dirty=dirty
        )

    def audit(self, dirty: bool) -> dpaudit.AuditResult:
        found = self.found
        options = {"alpha": ALPHA, "samples": self.samples, "rng": self.seed + found.audits}
        tables = self.tables(dirty)
        result = dpaudit.audit(self.subject, tables, **self.claim, **options, stop_early=True)
        found.audits, found.runs = found.audits + 1, found.runs + result.samples
        found.details.append(str(result))
        return result

    def verdict(self, dirty: bool) -> str:
        """If an exception is the leak, the subject is kept from raising, here and from now on."""
        result, prefix = self.audit(dirty), ""
        if _raises(result):
            self.subject = (repaired if dirty else padded)(self.subject, self.case.columns)
            result, prefix = self.audit(dirty), "raises; "
        if result.violated:
            return prefix + ("still raises" if _raises(result) else "falls")
        return prefix + ("blind" if result.blind else "passes")

    def trace(self) -> str:
        tables = self.tables(dirty=False)
        ledger = dpaudit.trace(self.subject, tables, **self.claim, **TRACE, rng=self.seed)
        self.found.details.append(str(ledger))
        return ledger.status + ("" if ledger.status == "untraceable" else f", {ledger.epsilon:.3g}")


def _raises(result: dpaudit.AuditResult) -> bool:
    return "Raises" in dict(result.witness.words)


def examine(name: str, change: str, share: float, seed: int) -> Findings:
    started = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        examination = Examination(name, change, share, seed)
        found = examination.found
        try:
            found.clean = examination.verdict(dirty=False)
            found.traced = examination.trace()
            if found.clean.endswith(("passes", "blind")):
                found.dirty = examination.verdict(dirty=True)
        except dpaudit.AuditError as error:
            found.error = f"{name}, {change}: {error}"
    found.seconds = time.process_time() - started
    return found


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--out", type=Path, help="write each row's witnesses and ledgers here")
    parser.add_argument("--share", type=float, default=1.0, help="multiplies each audit's runs")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=2)
    args = parser.parse_args()
    if missing := diffprivlib_cases.uncovered():
        sys.exit(f"diffprivlib {version('diffprivlib')} has no case for {', '.join(missing)}")
    if args.out:
        args.out.mkdir(parents=True, exist_ok=True)
    names, everything = chosen(CASES, args.names), []
    print(f"diffprivlib {version('diffprivlib')}, OpenDP {version('opendp')}, alpha = {ALPHA:.2g}")
    titles = [f"{change}: {part}" for change in CHANGES for part in ("clean", "dirty", "trace")]
    print_header("Call", "Most runs", *titles, "CPU s")
    with ProcessPoolExecutor(args.workers, get_context("spawn")) as pool:
        submit = partial(pool.submit, examine, share=args.share, seed=args.seed)
        rows = {name: [submit(name, change) for change in CHANGES] for name in names}
        for name, futures in rows.items():
            row = [future.result() for future in futures]
            cells = [cell for found in row for cell in (found.clean, found.dirty, found.traced)]
            most = round(args.share * CASES[name].samples)
            print_row(name, f"{most:,}", *cells, round(sum(found.seconds for found in row)))
            everything += row
            if args.out:
                details = "\n\n".join(text for found in row for text in found.details)
                (args.out / f"{name}.txt").write_text(f"{details}\n", encoding="utf-8")
    audits, runs, seconds = (
        sum(getattr(found, total) for found in everything)
        for total in ("audits", "runs", "seconds")
    )
    print(f"\n{audits} audits, {runs:,} runs, {seconds:.0f} s of CPU time")
    if errors := [found.error for found in everything if found.error]:
        sys.exit("\n\n".join(errors))


if __name__ == "__main__":
    main()
