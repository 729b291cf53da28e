"""The nodes of some runs as a column of numbers."""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterable, Sequence

import numpy as np

from dpaudit.outputs.nodes import NUMBER_IN_TEXT, Node, content, length, number, symbol
from dpaudit.outputs.numeric import FLOATS, is_huge
from dpaudit.outputs.parts import LAST_DIGITS, Aspect, Column

_MAX_LABELS = 2048
_MAX_LABEL_LENGTH = 80


def column(nodes: Sequence[Node], aspect: Aspect, labels: dict[float, str]) -> Column:
    """One aspect of each node. The texts of symbols are added to `labels`."""
    values: Iterable[float]
    if aspect == "length":
        values = map(length, nodes)
    elif aspect == "symbol":
        texts = list(map(symbol, nodes))
        codes = {text: code(text, labels) for text in dict.fromkeys(texts)}
        values = map(codes.__getitem__, texts)
    elif aspect == "figure":
        values = map(_figure, map(content, nodes))
    elif aspect == "last digits":
        values = (int(n) % LAST_DIGITS if is_huge(n) else math.nan for n in map(content, nodes))
    else:
        values = nodes if FLOATS.issuperset(map(type, nodes)) else map(number, nodes)
    return np.fromiter(values, np.float64, len(nodes))


def code(text: str | None, labels: dict[float, str]) -> float:
    """The code of a symbol: a checksum, which unlike hash() is the same in every process."""
    if text is None:
        return math.nan
    checksum = float(zlib.crc32(text.encode(errors="backslashreplace")))
    if len(labels) < _MAX_LABELS:
        is_long = len(text) > _MAX_LABEL_LENGTH
        labels[checksum] = text[:_MAX_LABEL_LENGTH] + "..." if is_long else text
    return checksum


def _figure(node: Node) -> float:
    found = NUMBER_IN_TEXT.search(node) if type(node) is str else None
    return float(found[0]) if found else math.nan
