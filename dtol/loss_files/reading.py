"""Opening a loss file."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import webencodings
from numpy.typing import NDArray

from dtol.limits import MAX_ACTIONS
from dtol.loss_files.text import parse_text
from dtol.protocols import as_count

MAX_FILE_BYTES = 256 * 2**20


@dataclass(frozen=True, eq=False)
class LossFile:
    losses: NDArray[np.float64]
    skipped: tuple[str, ...]
    """The rows and columns that held no losses, in words."""


def read_losses(path: str | os.PathLike[str]) -> NDArray[np.float64]:
    """Read a CSV, TSV or .npy file as a `(horizon, n_actions)` array of losses in [0, 1].

    Titles, a header, leading date or index columns and empty rows are passed over. Anything else
    that is not a loss raises a one-line ValueError that names its row, column and value.
    """
    return read_loss_file(path).losses


def read_loss_file(path: str | os.PathLike[str]) -> LossFile:
    """As `read_losses`, and say what was passed over."""
    file = Path(path)
    name = str(file) if str(file).isprintable() else repr(str(file))
    try:
        _check_size(file.stat().st_size)
        losses, skipped = _read_npy(file) if file.suffix.lower() == ".npy" else _read_text(file)
        if losses.shape[1] < 2:
            raise ValueError("only one column of losses was found; it takes at least two actions")
        as_count("the number of actions", losses.shape[1], MAX_ACTIONS)
        return LossFile(losses, tuple(skipped))
    except OSError as error:
        raise ValueError(f"{name}: {error.strerror or error}") from None
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def _check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise ValueError(f"the file is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")


def _read_text(file: Path) -> tuple[NDArray[np.float64], list[str]]:
    with file.open("rb") as stream:
        data = stream.read(MAX_FILE_BYTES + 1)
    _check_size(len(data))  # a pipe has no size until it is read
    text, _ = webencodings.decode(data, "utf-8")
    return parse_text(text)


def _read_npy(file: Path) -> tuple[NDArray[np.float64], list[str]]:
    if file.stat().st_size == 0:
        raise ValueError("the file is empty: row 1, column 1 has no value")
    try:
        # A map reads the header alone, so it never unpickles nor allocates a shape that is a lie.
        stored = np.lib.format.open_memmap(file, mode="r")
    except Exception as error:  # a damaged header also raises the errors of Python's tokenizer
        reason = " ".join(str(error).split())[:200]
        raise ValueError(f"not a .npy file of plain numbers ({reason})") from None
    if stored.dtype.kind not in "biuf":
        raise ValueError(f"the array holds {stored.dtype.name} values, not real numbers")
    if stored.ndim != 2 or stored.size == 0:
        raise ValueError(
            f"the array has shape {stored.shape}; it needs a row a round and a column an action"
        )
    legal = (stored >= 0) & (stored <= 1)
    if not legal.all():
        row, column = divmod(int(legal.argmin()), stored.shape[1])
        raise ValueError(
            f"row {row + 1}, column {column + 1} (index [{row}, {column}]): "
            f"{stored[row, column]!s} is not a number in [0, 1]"
        )
    return np.array(stored, dtype=np.float64, order="C"), []
