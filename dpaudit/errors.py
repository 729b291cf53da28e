"""How an audit ends without a verdict. Bad arguments raise ValueError or TypeError instead."""


class AuditError(RuntimeError):
    """The audit reached no verdict."""


class SubjectError(AuditError):
    """The subject cannot be run. The message holds the subject's own traceback, if it has one."""


class DependentRunsError(AuditError):
    """The subject's runs are not independent, so no bound on them would be valid."""
