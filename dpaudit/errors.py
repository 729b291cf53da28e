"""How an audit ends without a verdict. Bad arguments raise ValueError or TypeError instead."""

import traceback


class AuditError(RuntimeError):
    """The audit reached no verdict."""


class SubjectError(AuditError):
    """The subject cannot be run. The message holds the subject's own traceback, if it has one."""


class DependentRunsError(AuditError):
    """The subject's runs are not independent, so no bound on them would be valid."""


def user_traceback(error: BaseException) -> str:
    """The traceback from the first frame that is not ours."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith(
        ("dpaudit.", "dtol.", "contextlib")
    ):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()
