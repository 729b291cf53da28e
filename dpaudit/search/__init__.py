"""Spending runs on pairs and events. Nothing seen here enters a bound, so it may look freely."""
