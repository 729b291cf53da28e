"""All that a verdict rests on: the account of alpha, fresh seeds, the count, bounds and guards.

Anything may propose a hypothesis; only this package accuses. Start at `tester.py`.
"""
