"""Claim files: privacy claims written as TOML, checked before any is run, and run as a suite."""
