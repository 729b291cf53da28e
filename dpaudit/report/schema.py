"""The JSON form of a report, and its reader."""

from __future__ import annotations

import dataclasses
import os
import platform
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, PlainSerializer, ValidationError, field_validator

from dpaudit.claims import Claim
from dpaudit.core.bounds import Counts
from dpaudit.core.measurement import Measurement
from dpaudit.report.summary import summary_text
from dpaudit.results import AuditResult, SearchSummary
from dpaudit.storage import values
from dpaudit.storage.claims import claim_from_json, claim_to_json
from dpaudit.storage.documents import document_text, read_document
from dpaudit.storage.ledgers import ledger_from_json, ledger_to_json
from dpaudit.storage.provenance import Provenance, provenance_of, with_imports
from dpaudit.storage.witnesses import witness_to_json
from dpaudit.subjects.source import Source
from dpaudit.tracing.ledger import Ledger

FORMAT_VERSION = 2
_NEW_IN_VERSION_2: dict[str, Any] = {
    "blind": False,
    "blind_advice": "",
    "out_of_time": False,
    "law_mismatch": None,
    "ledger": None,
    "provenance": None,
    "question": None,
    "measurements": [],
    "curve": None,
}
"""What a report of version 1 is taken to say."""

Expectation = Literal["violation", "no violation"]
# JSON has no infinity. Python's float() and JavaScript's Number() both read this string as one.
Unbounded = Annotated[float, PlainSerializer(lambda x: "Infinity" if x == float("inf") else x)]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class StoredActions(_Record):
    """The counts behind the ratio table: a row a span of rounds, a column an action."""

    starts: list[int]
    stop: int
    first_runs: int
    second_runs: int
    first: list[list[int]]
    second: list[list[int]]


class StoredCurve(_Record):
    """The columns of `result.privacy_curve()`."""

    epsilon: list[float]
    delta_claimed: list[float]
    delta_lower: list[float]


class StoredSource(_Record):
    """A `Source`, and the audit's working directory as seen from the report's folder."""

    folder: str
    subject: str | None
    settings: Any
    batched: bool
    neighbours: Any
    event: str | None

    @classmethod
    def of(cls, source: Source, folder: Path) -> StoredSource:
        fields = {key: values.to_json(value) for key, value in vars(source).items()}
        return cls(folder=Path(os.path.relpath(Path.cwd(), folder.resolve())).as_posix(), **fields)

    def restore(self) -> Source:
        settings, neighbours = values.from_json(self.settings), values.from_json(self.neighbours)
        if not isinstance(settings, dict) or not isinstance(neighbours, dict | None):
            raise ValueError("the report's source is malformed")
        return Source(self.subject, settings, self.batched, neighbours, self.event)


class ClaimRecord(_Record):
    """The claim file behind a report."""

    name: str
    file: str
    description: str
    conclusion: str = ""
    """What the index opens with, if all audits of this claim come out as expected."""
    expect: Expectation
    family_alpha: float
    """The alpha that all points of the claim's sweep share."""
    point: dict[str, Any]
    """This audit's values of the swept keys; empty if the claim has no sweep."""
    fingerprint: str
    """Changes when the claim, its code or its loss file does."""


class AssertionRecord(_Record):
    """How the assertion behind a report came out, which the verdict alone does not tell."""

    outcome: str
    failed: bool

    @property
    def remark(self) -> str:
        return f"{'FAILED' if self.failed else 'passed'}: {self.outcome.lower()}"


class Report(_Record):
    """One audit. Keys that this release does not know are ignored, so later ones may add some."""

    format_version: int
    name: str
    violated: bool
    guarantee: dict[str, Any]
    """What was claimed: its `kind` and its parameters. The key `claim` holds the claim file."""
    bound: float
    epsilon_lower: float
    samples: int
    summary: list[str]
    subject: str
    relation: str
    epsilon: Unbounded
    delta: float
    alpha: float
    seed: int
    counts: Counts
    count_alpha: float
    spread: float
    measurements: list[Measurement]
    """What the bound and the curve are computed from. The first is of the witness's event."""
    curve: StoredCurve | None
    epsilon_upper: Unbounded
    detectable_epsilon: Unbounded
    delta_needed: float
    exact_epsilon: Unbounded | None
    law_mismatch: str | None
    blind: bool
    blind_advice: str
    out_of_time: bool
    capped: bool
    stopped_early: bool
    from_stored: bool
    float_bits: bool
    holds_user_data: bool
    exceptions: dict[str, int]
    search: SearchSummary
    versions: dict[str, str]
    provenance: Provenance | None
    question: str | None
    """From `check` and `replay`: a digest of the subject, relation and claim that were named."""
    source: StoredSource | None
    claim: ClaimRecord | None
    assertion: AssertionRecord | None = None
    witness: dict[str, Any]
    ledger: dict[str, Any] | None
    actions: StoredActions | None

    @field_validator("ledger")
    @classmethod
    def _is_a_ledger(cls, ledger: dict[str, Any] | None) -> dict[str, Any] | None:
        if ledger is not None:
            ledger_from_json(ledger)
        return ledger

    @property
    def traced(self) -> Ledger | None:
        """The `ledger`, as `dpaudit.trace` returns one."""
        return None if self.ledger is None else ledger_from_json(self.ledger)

    @field_validator("guarantee")
    @classmethod
    def _is_a_claim(cls, guarantee: dict[str, Any]) -> dict[str, Any]:
        claim_from_json(guarantee)
        return guarantee

    @property
    def promised(self) -> Claim:
        """The `guarantee`, as a claim that can be audited."""
        return claim_from_json(self.guarantee)

    def text(self) -> str:
        # The witness is JSON already, and copying a long loss matrix through pydantic is slow.
        data = self.model_dump(exclude={"witness"})
        return document_text({key: data.get(key, self.witness) for key in Report.model_fields})


def report_of(
    result: AuditResult,
    name: str,
    *,
    folder: Path = Path(),
    source: Source | None = None,
    provenance: Provenance | None = None,
    question: str | None = None,
    claim: ClaimRecord | None = None,
    assertion: dict[str, Any] | None = None,
) -> Report:
    """The report on `result`, to be kept in `folder`."""
    actions = result.actions and {
        key: value.tolist() if hasattr(value, "tolist") else value
        for key, value in dataclasses.asdict(result.actions).items()
    }
    own = {
        "format_version": FORMAT_VERSION,
        "name": name,
        "summary": summary_text(result).splitlines(),
        "guarantee": claim_to_json(result.claim),
        "measurements": list(map(dataclasses.asdict, result.curve_measurements)),
        "curve": result.privacy_curve().to_dict("list"),
        "delta_needed": result.delta_needed(),
        "counts": {key: int(count) for key, count in vars(result.counts).items()},
        "search": vars(result.search),
        "versions": versions(),
        "source": source and StoredSource.of(source, folder),
        "provenance": provenance or provenance_of(set().union(*map(with_imports, result.code))),
        "question": question,
        "claim": claim,
        "assertion": assertion,
        "witness": witness_to_json(result.witness),
        "ledger": result.ledger and ledger_to_json(result.ledger),
        "actions": actions,
    }
    copied = {key: getattr(result, key) for key in Report.model_fields if key not in own}
    return Report.model_validate(copied | own)


def read_report(path: str | os.PathLike[str]) -> Report:
    """Open a report's JSON. Reading imports and runs nothing that the report names."""
    document = read_document(Path(path), "report", FORMAT_VERSION)
    if document["format_version"] == 1:
        document = _NEW_IN_VERSION_2 | document | _claim_of_version_1(document)
    try:
        return Report.model_validate(document)
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(map(str, problem["loc"]))
        raise ValueError(f"{path} is not a dpaudit report: {key}: {problem['msg']}") from None


def _claim_of_version_1(document: dict[str, Any]) -> dict[str, Any]:
    """It could claim only an epsilon, or an epsilon and a delta."""
    guarantee = {"kind": "pure", "epsilon": document.get("epsilon")}
    if delta := document.get("delta"):
        guarantee |= {"kind": "approximate", "delta": delta}
    return {"format_version": 2, "guarantee": guarantee, "bound": document.get("epsilon_lower")}


def versions() -> dict[str, str]:
    """The releases on which a seed's runs and a bound's digits depend."""
    packages = {name: metadata.version(name) for name in ("dpaudit", "numpy", "scipy")}
    return packages | {"python": platform.python_version()}
