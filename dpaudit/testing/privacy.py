"""Assertions about a privacy claim."""

import math
import numbers
import os
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict, Unpack

from dpaudit import report
from dpaudit.auditing import Aim, audit
from dpaudit.claims import Claim, PrivacyProfile, claim_of
from dpaudit.claims.claim import DETECTION_POWER
from dpaudit.claims.reach import shows_gaussian
from dpaudit.errors import AuditError
from dpaudit.locating import with_leak_located
from dpaudit.report.claim_words import as_keywords, quantity
from dpaudit.report.names import file_stem
from dpaudit.results import AuditResult, Witness
from dpaudit.running.plan import Seed
from dpaudit.subjects.source import Source
from dpaudit.testing import budget
from dpaudit.testing.context import (
    AssertionOutcome,
    AuditRecord,
    RunningTest,
    audit_name,
    current_test,
)
from dpaudit.testing.memory import WitnessFiles
from dpaudit.testing.profiles import DEFAULT_ALPHA

__unittest = True  # unittest's way to leave this module's frames out of a failure.


class AuditOptions(TypedDict, total=False):
    """The keywords that go to `audit` as they are."""

    seconds: float | None
    trace: bool
    event: Any
    workers: int
    executor: Executor | None
    timeout: float | None
    float_bits: bool
    aim: Aim
    progress: Callable[[int, int], None] | None


def assert_no_violation(
    subject: Any,
    neighbours: Any,
    epsilon: float | None = None,
    *,
    delta: float = 0.0,
    claim: Claim | None = None,
    alpha: float = DEFAULT_ALPHA,
    samples: int | None = None,
    stop_early: bool = True,
    rng: Seed = None,
    stored: Witness | Sequence[Witness] = (),
    must_detect: float | None = None,
    memory: bool | str | os.PathLike[str] = True,
    **options: Unpack[AuditOptions],
) -> AuditResult:
    """Audit the claim, and raise AssertionError with the witness if it is refuted.

    The keywords are those of `dpaudit.audit`, with defaults for a test: `rng` is a fixed seed,
    and `samples` follows the claim and the test's profile.

    `must_detect` is an excess, as a fraction of epsilon: with 0.5 the test also fails unless its
    runs would show a true loss of 1.5 epsilon nine times in ten, on the pair and event found.
    Under `claim=` it is a fraction of mu, rho or the Rényi epsilon; under a `PrivacyProfile`, of
    the mu that the profile allows that event.

    `memory` says where a witness is stored, to be tried first on later runs: True for beside the
    test (under pytest only), a path for that file, or False for nowhere.

    >>> import dpaudit
    >>> def laplace(x, rng):
    ...     return x + rng.laplace(scale=1.0)
    >>> assert_no_violation(laplace, dpaudit.Pairs([(0, 1)]), epsilon=1.0, samples=5000).violated
    False
    """
    __tracebackhide__ = True
    test = current_test()
    number = test.next_audit()
    claim = claim_of(epsilon, delta, claim)
    _check_must_detect(must_detect, claim)
    if samples is None:
        samples = budget.default_samples(test.profile, neighbours, claim, alpha, must_detect)
    settings = {"alpha": alpha, "samples": samples, "stop_early": stop_early}
    path = _witness_path(test, number, memory)
    kept = WitnessFiles.load(path, neighbours, options.get("event")) if path else None
    witnesses = [stored] if isinstance(stored, Witness) else list(stored or ())
    witnesses += kept.witnesses.values() if kept else ()
    result = quiet_audit(
        subject, neighbours, claim, rng=test.seeded(rng), stored=witnesses, **settings, **options
    )
    limits = options.get("timeout"), options.get("seconds")
    result = with_leak_located(result, subject, neighbours, *limits)
    record = AuditRecord(
        number, AssertionOutcome.PASSED, result, source=_source(test, subject, neighbours, options)
    )

    if result.violated:
        given = {
            **options,
            "stored": stored or None,
            "memory": kept and kept.witnesses and str(path if memory is True else memory),
        }
        replay = test.replay or _python_line(result, settings, given)
        text = report.summary_text(result, replay=replay)
        # A file that the caller named is written now. The plugin writes the others if the test
        # fails, so that a violation which the test expects leaves nothing behind.
        if kept and memory is not True:
            text, kept = f"{text}\n\n{kept.keep(result)}", None
        error = AssertionError(text)
        test.records.append(
            replace(record, outcome=AssertionOutcome.VIOLATED, error=error, memory=kept)
        )
        raise error
    if must_detect is not None and not budget.would_show(result, must_detect):
        test.records.append(replace(record, outcome=AssertionOutcome.UNDERPOWERED))
        raise AssertionError(_underpowered_text(result, must_detect, test.replay))
    test.records.append(record)
    return result


def assert_violation(
    subject: Any,
    neighbours: Any,
    epsilon: float | None = None,
    *,
    delta: float = 0.0,
    claim: Claim | None = None,
    alpha: float = DEFAULT_ALPHA,
    samples: int | None = None,
    stop_early: bool = True,
    rng: Seed = None,
    stored: Witness | Sequence[Witness] = (),
    **options: Unpack[AuditOptions],
) -> AuditResult:
    """A positive control: raise AssertionError unless the claim is refuted.

    It has the defaults of `assert_no_violation` and stores no witness, so it shows what that
    assertion would catch by searching.

    >>> import dpaudit
    >>> assert_violation(lambda x, rng: x, dpaudit.Pairs([(0, 1)]), epsilon=1.0).violated
    True
    """
    __tracebackhide__ = True
    test = current_test()
    number = test.next_audit()
    claim = claim_of(epsilon, delta, claim)
    if samples is None:
        samples = budget.default_samples(test.profile, neighbours, claim, alpha, None)
    settings = {"alpha": alpha, "samples": samples, "stop_early": stop_early}
    result = quiet_audit(
        subject, neighbours, claim, rng=test.seeded(rng), stored=stored, **settings, **options
    )
    outcome = AssertionOutcome.CONTROL if result.violated else AssertionOutcome.MISSED
    source = _source(test, subject, neighbours, options)
    test.records.append(AuditRecord(number, outcome, result, source=source))
    if not result.violated:
        raise AssertionError(
            f"A violation was expected, but {result.samples:,} runs showed none.\n\n"
            + report.summary_text(result, replay=test.replay)
        )
    return result


def quiet_audit(subject: Any, neighbours: Any, claim: Claim, **keywords: Any) -> AuditResult:
    """`audit`, without our frames under an error whose message is the whole story."""
    __tracebackhide__ = True
    try:
        return audit(subject, neighbours, claim=claim, **keywords)
    except AuditError as error:
        raise error.with_traceback(None) from None


def _check_must_detect(must_detect: float | None, claim: Claim) -> None:
    __tracebackhide__ = True
    if must_detect is None:
        return
    is_number = isinstance(must_detect, numbers.Real) and not isinstance(must_detect, bool)
    if not is_number or not 0 < must_detect < math.inf:
        raise ValueError(
            "must_detect is a positive fraction of the claim, such as 0.5 for an excess of 50%, "
            f"got {must_detect!r}"
        )
    if claim.typical_loss == 0:
        name = "delta" if isinstance(claim, PrivacyProfile) else claim.parameter
        raise ValueError(f"must_detect is a fraction of the claim, so it needs {name} > 0")


def _source(
    test: RunningTest, subject: Any, neighbours: Any, options: AuditOptions
) -> Source | None:
    """How `dpaudit replay` can import the subject. Only the test's own frames can tell."""
    if not test.writes_reports:
        return None
    from dpaudit.storage.describing import source_of

    return source_of(subject, neighbours, event=options.get("event"))


def _witness_path(
    test: RunningTest, number: int, memory: bool | str | os.PathLike[str]
) -> Path | None:
    if not isinstance(memory, bool):
        return Path(memory).absolute()  # The subject may change the working directory.
    if not memory or test.witness_folder is None:
        return None
    return test.witness_folder / f"{file_stem(audit_name(test.name, number))}.json"


def _python_line(result: AuditResult, settings: dict[str, Any], given: dict[str, Any]) -> str:
    """The call again, with its seed and budget; an object stands as its keyword's name."""
    keywords = {**settings, "rng": result.seed}
    shown = [as_keywords(result.claim), *(f"{name}={value}" for name, value in keywords.items())]
    shown += [
        f"{name}={given[name]!r}"
        for name in ("seconds", "trace", "float_bits", "aim")
        if name in given
    ]
    shown += [f"{name}={name}" for name in ("event", "stored") if given.get(name) is not None]
    if given["memory"]:
        shown.append(f"memory={given['memory']!r}")
    return f"dpaudit.testing.assert_no_violation(subject, neighbours, {', '.join(shown)})"


def _underpowered_text(result: AuditResult, excess: float, replay: str | None) -> str:
    if result.blind:
        return (
            "UNDERPOWERED  This audit was blind, so it would not show an excess of any size.\n\n"
            + report.summary_text(result, replay=replay)
        )
    loss = budget.value_to_detect(result, excess)
    name = quantity(result.claim) if result.guarantee else "loss"
    needed = budget.samples_to_detect(result, excess)
    remedy = (
        f"That takes about samples={needed:_} on this pair and event."
        if needed
        else "These counts cannot say how many samples that takes: try ten times as many."
    )
    how = f"only {math.floor(100 * result.power(loss))}% of the time"
    if not shows_gaussian(result.claim, excess, result.measurement.counts.runs, result.count_alpha):
        how = "too seldom, if it came from too little Gaussian noise"
        if not needed:
            remedy = "No number of samples would: test a lower order, or use assert_within_budget."
    return (
        f"UNDERPOWERED  {result.samples:,} runs found no violation, but would show an excess of "
        f"{excess:.0%} (a true {name} of {loss:.3g}) {how}.\n"
        f"must_detect asks for {DETECTION_POWER:.0%}. {remedy}\n\n"
        + report.summary_text(result, replay=replay)
    )
