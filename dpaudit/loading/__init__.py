"""From references in text (`rnm-ftnl`, `module:name`, `file.py:name`) to objects, and back."""

from dpaudit.loading.describing import source_of
from dpaudit.loading.references import load_reference
from dpaudit.loading.subjects import load_subject, name_subject

__all__ = ["load_reference", "load_subject", "name_subject", "source_of"]
