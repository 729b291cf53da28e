"""Run an audit's jobs on workers, whose copies of the subject must not repeat one another."""

from dpaudit.workers.dispatch import Workers, open_workers

__all__ = ["Workers", "open_workers"]
