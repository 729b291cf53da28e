"""After a violation: trace its witness, to say where in the code the leak is."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

from dpaudit.results import AuditResult
from dpaudit.tracing.ledger import Ledger
from dtol.parallel import open_pool

_SECONDS, _SHARE_OF_AN_AUDIT = 3.0, 0.2


def with_leak_located(
    result: AuditResult,
    subject: Any,
    neighbours: Any,
    timeout: float | None = None,
    seconds: float | None = None,
) -> AuditResult:
    """The result, with a ledger of its witness if it is a violation. The verdict stays as it is.

    Under a `timeout` the trace runs in a worker, as the audit's runs did. An audit that was
    given `seconds` is not made much longer.
    """
    if not result.violated or (result.ledger and result.ledger.status == "over"):
        return result
    traced = subject, neighbours, result.witness.first, result.witness.second, result.claim
    allowed = min(_SECONDS, (seconds or math.inf) * _SHARE_OF_AN_AUDIT)
    limit = timeout and timeout + allowed
    # The violation is the news. Whatever keeps a trace from ending must not hide it.
    with suppress(Exception, SystemExit), open_pool(traced, timeout=limit) as pool:
        (ledger,) = pool.map(_trace, [allowed])
        if ledger.status == "over" or result.ledger is None:
            return replace(result, ledger=ledger)
    return result


def _trace(arguments: tuple[Any, ...], seconds: float) -> Ledger:
    from dpaudit.tracing.entry import trace_pair  # A pass need not wait for this import.

    return trace_pair(*arguments, seconds=seconds)
