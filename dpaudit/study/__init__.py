"""Four experiments on the open problem of private regret, and their report."""

from dpaudit.study.running import run_study

__all__ = ["run_study"]
