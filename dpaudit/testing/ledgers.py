"""An assertion about the privacy that a subject's noise spends."""

from typing import Any

from dpaudit.claims import Claim, claim_of
from dpaudit.errors import AuditError
from dpaudit.report.claim_words import as_keywords
from dpaudit.report.summary import replay_row
from dpaudit.running.plan import Seed
from dpaudit.testing.context import current_test
from dpaudit.tracing.entry import trace
from dpaudit.tracing.ledger import Ledger

__unittest = True


def assert_within_budget(
    subject: Any,
    neighbours: Any,
    epsilon: float | None = None,
    *,
    delta: float = 0.0,
    claim: Claim | None = None,
    pairs: int | None = None,
    seconds: float | None = None,
    rng: Seed = None,
) -> Ledger:
    """Trace the subject, and raise AssertionError with its ledger unless that is within the claim.

    A subject that cannot be traced fails too. The keywords are those of `dpaudit.trace`, with
    defaults for a test: `rng` is a fixed seed, and `pairs` follows the profile.

    >>> import dpaudit
    >>> def laplace(x, rng):
    ...     return x + rng.laplace(scale=1.0)
    >>> assert_within_budget(laplace, dpaudit.Pairs([(0, 1)]), epsilon=1.0, pairs=10).epsilon
    1.0
    """
    __tracebackhide__ = True
    test = current_test()
    pairs, seed = test.profile.pairs if pairs is None else pairs, test.seeded(rng)
    try:
        ledger = trace(
            subject,
            neighbours,
            epsilon,
            delta=delta,
            claim=claim,
            pairs=pairs,
            seconds=seconds,
            rng=seed,
        )
    except AuditError as error:
        raise error.with_traceback(None) from None
    if ledger.status == "within":
        return ledger
    stated = as_keywords(claim_of(epsilon, delta, claim))
    replay = test.replay or (
        f"dpaudit.testing.assert_within_budget(subject, neighbours, {stated}, pairs={pairs}, "
        f"rng={ledger.seed})"
    )
    raise AssertionError(f"{ledger}\n{replay_row(replay)}")
