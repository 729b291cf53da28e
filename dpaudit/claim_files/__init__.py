"""Claim files: privacy claims written as TOML, and checked before any is run."""
