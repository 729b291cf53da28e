"""The ways in which a pool fails. An exception that a task raises comes through as itself."""


class PoolError(RuntimeError):
    """The workers could not run a task."""


class UnpicklableError(PoolError):
    """Something cannot travel to a worker, or back."""


class WorkerDiedError(PoolError):
    """A task cannot be finished, because the workers that run it die."""


class LoadingError(PoolError):
    """A worker hung or died while it imported and built what the tasks share."""


class TaskTimeoutError(PoolError):
    """A task ran for longer than the time limit."""
