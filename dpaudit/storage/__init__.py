"""Witnesses as readable, versioned JSON. Nothing here pickles."""

from dpaudit.storage.witnesses import load_witness, save_witness

__all__ = ["load_witness", "save_witness"]
