"""Runs on plain numbers whose draws are given: those of a walk, or one replica's for a batch."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from itertools import repeat
from random import Random
from typing import Any, NoReturn

import numpy as np

from dpaudit.tracing.intercept.runs import EXACT_SEED, WIDE, Run, Sample
from dpaudit.tracing.laws import Law
from dpaudit.tracing.record.path import Choice
from dpaudit.tracing.record.tree import Leaf, Stage
from dpaudit.tracing.record.walks import Walk
from dpaudit.tracing.record.watching import Raising, raising
from dpaudit.tracing.sites import Site, here
from dpaudit.tracing.stops import Stop, Untraceable

MISMATCH = "The subject gives one result on symbols, and another on plain numbers."
UNLIKE_IN_A_BATCH = (
    "Given the same draws, a replica acts otherwise in a batch than alone, and a proof follows a "
    "batch of one. Treat all replicas alike, whatever their number, and keep their noise apart."
)
_PASSES, _MOST_LOOPED = 1_100, 5_000
"""More passes than a cap of 1,000 or 1,024 allows, if they take no more than so many draws."""

Log = list[tuple[int | Choice, Walk]]
Calls = list[tuple[tuple[int, ...], list[tuple[Any, Any]]]]
"""For each call of a sampler: its shape, and the law or weights and the value of each draw."""


def log_of(walk: Walk, route: list[Leaf]) -> Log:
    return [(entry, walk) for leaf in route for entry in leaf.log]


def looped_logs(walk: Walk, route: list[Leaf], looping: Leaf, stage: Stage) -> list[Log]:
    """The route's log with one, two and many more passes of a loop, if it goes by that loop."""
    repeat: Any = looping.repeat
    for place, leaf in enumerate(route):
        is_by = leaf in stage.leaves and leaf.decisions[: len(repeat.decisions)] == repeat.decisions
        if is_by and (other := walk.around(looping, repeat)):
            log, one_pass = log_of(walk, route), log_of(other, [looping])[repeat.n_logged :]
            start = len(log_of(walk, route[:place])) + repeat.n_logged
            many = min(_PASSES, _MOST_LOOPED // max(len(one_pass), 1))
            return [log[:start] + one_pass * n + log[start:] for n in (1, 2, many)]
    return []


class Replay(Run):
    """Takes the draws and the choices of a log, each as its walk has it."""

    is_exact = True

    def __init__(self, log: Log) -> None:
        super().__init__(EXACT_SEED)
        self._log = iter(log)
        self.calls: Calls = [((0,), [])]
        self.raisings: dict[BaseException, Raising] = {}

    def sampling(self, shape: tuple[int, ...]) -> None:
        self.calls.append((shape, []))

    def _differs(self, note: str = "draws here on plain numbers only") -> NoReturn:
        self.stop(Untraceable(MISMATCH, (here(), note)))

    def _next(self) -> tuple[Any, Walk]:
        return next(self._log, None) or self._differs()

    def _drawn(self, law: Any, value: Any) -> Any:
        self.calls[-1][1].append((law, value))
        return value

    def noise(self, law: Law, words: list[int], scale: float) -> list[Any]:
        entries = [self._next() for _ in words]
        if any(type(entry) is not int or walk.symbols.law(entry) != law for entry, walk in entries):
            self._differs()
        return [self._drawn((law, scale), walk.values[entry]) for entry, walk in entries]

    def choice(self, word: int, weights: Any) -> int:
        choice, walk = self._next()
        if type(choice) is not Choice:
            self._differs()
        if not _are_close(weights, [walk.value(weight) for weight in choice.weights]):
            self._differs("has other weights on plain numbers")
        return int(self._drawn(np.array(weights), choice.outcome))

    def integers(self, words: list[int], low: int, high: int) -> list[Any]:
        drawn = []
        for entry, walk in (self._next() for _ in words):
            if type(entry) is Choice and len(entry.weights) == high - low:
                drawn.append(low + entry.outcome)
            elif type(entry) is int and walk.symbols.law(entry).parameters == (low, high):
                drawn.append(int(walk.values[entry]))
            else:
                self._differs()
        self.allow_seeds(drawn if high - low >= WIDE else [])
        return [self._drawn((low, high), value) for value in drawn]

    def other(self, word: int, law: Law, sample: Sample) -> Any:
        self._differs()

    def met(self, frame: Any, identities: Any) -> None:
        pass

    def raised(self, error: BaseException, is_stated: bool) -> None:
        self.raisings.setdefault(error, raising(error))

    def stores(self, holder: Any) -> None:
        pass

    def looped(self, seen: dict[Any, Any], live: dict[str, Any]) -> None:
        pass


class Unmatched(Stop):
    """The calls of a batch do not line up with those of one replica, so nothing can be compared."""


class BatchReplay(Run):
    """Gives the draws that one replica had alone to all, or to `replica` among fresh ones.

    `replica` is 0 or -1. Those two keep their place among any replicas that a mask picks.
    """

    is_exact = True

    def __init__(self, calls: Calls, replica: int | None, rng: Random) -> None:
        super().__init__(EXACT_SEED)
        self._calls, self._draws = iter(calls[1:]), iter(calls[0][1])
        self._replica, self._random = replica, rng
        self.has_other_law = False

    def sampling(self, shape: tuple[int, ...]) -> None:
        alone, drawn = next(self._calls, ((0,), []))
        if next(self._draws, None) or len(drawn) != math.prod(alone) or len(alone) > len(shape):
            self.stop(Unmatched(""))
        if any(
            size not in (1, other) for size, other in zip(alone[::-1], shape[::-1], strict=False)
        ):
            self.stop(Unmatched(""))
        places = np.broadcast_to(np.arange(len(drawn)).reshape(alone), shape)
        is_own = np.full(shape, self._replica is None)
        if self._replica is not None and is_own.size:
            sizes = (1,) * (len(shape) - len(alone)) + alone
            is_own[tuple(self._replica if size == 1 else slice(None) for size in sizes)] = True
        self._draws = (
            drawn[place] if own else (drawn[place][0], None)
            for place, own in zip(places.flat, is_own.flat, strict=True)
        )

    def finish(self) -> None:
        if next(self._draws, None) or next(self._calls, None):
            raise Unmatched("")

    def _next(self, law: Any, count: int, fresh: Callable[[], Any]) -> Iterator[Any]:
        for _ in range(count):
            own, value = next(self._draws, None) or self.stop(Unmatched(""))
            if isinstance(own, np.ndarray) != isinstance(law, np.ndarray):
                self.stop(Unmatched(""))
            if isinstance(own, np.ndarray):
                self.has_other_law |= value is not None and not _are_close(own, law)
            elif own[0] != law[0]:
                self.stop(Unmatched(""))
            else:
                self.has_other_law |= value is not None and not math.isclose(own[1], law[1])
            yield fresh() if value is None else value

    def noise(self, law: Law, words: list[int], scale: float) -> list[Any]:
        def fresh() -> Any:
            return law.quantile(self._random.uniform(1e-9, 1 - 1e-9))

        return list(self._next((law, scale), len(words), fresh))

    def choice(self, word: int, weights: Any) -> int:
        def fresh() -> int:
            return self._random.choices(range(len(weights)), weights)[0]

        return int(*self._next(np.array(weights), 1, fresh))

    def integers(self, words: list[int], low: int, high: int) -> list[Any]:
        if high - low >= WIDE:  # They are seeds, of replicas that each run on their own.
            self.stop(Unmatched(""))
        return list(self._next((low, high), len(words), partial(self._random.randrange, low, high)))

    def other(self, word: int, law: Law, sample: Sample) -> Any:
        self.stop(Unmatched(""))


class ByPlace(Run):
    """For batches that no `BatchReplay` matches: a draw's value hangs on its line and its place.

    So replicas that draw in a loop all get the same values. A flat array of all their draws is
    taken to hold one replica after another, or if `is_by_rows` is false, one place after another.
    """

    is_exact = True

    def __init__(self, salt: int, size: int, alone: ByPlace | None, is_by_rows: bool) -> None:
        super().__init__(EXACT_SEED)
        self.n_drawn = 0
        self.odd_ones: dict[int, float] = {}
        """The shares that some draws have instead, by their turn."""
        self._salt, self._size, self._alone, self._is_by_rows = salt, size, alone, is_by_rows
        self.shapes: set[tuple[Site, tuple[int, ...]]] = set()
        self.laws: set[Hashable] = set()
        """Each line's laws, with their scales or weights."""
        self._site: Site = ()
        self._places: Iterator[int] = repeat(0)

    def sampling(self, shape: tuple[int, ...]) -> None:
        self._site, size, total = here(), self._size, math.prod(shape)
        self.shapes.add((self._site, shape))
        if self._alone is None or (self._site, shape) in self._alone.shapes or total % size:
            own: tuple[int, ...] = (total,)
            shape = own
        else:
            if size not in shape:
                shape = (size, total // size) if self._is_by_rows else (total // size, size)
            own = (*shape[: (axis := shape.index(size))], 1, *shape[axis + 1 :])
        places = np.broadcast_to(np.arange(math.prod(own)).reshape(own), shape)
        self._places = iter(places.ravel().tolist())

    def _share(self, *law: Hashable) -> float:
        self.laws.add((self._site, *law))
        turn, self.n_drawn = self.n_drawn, self.n_drawn + 1
        if turn > _MOST_LOOPED * self._size:  # A loop that draws again gets one value for ever.
            self.stop(Unmatched(""))
        lines = [line for _, line in self._site]
        share = Random(f"{self._salt} {lines} {next(self._places, 0)}").uniform(0.01, 0.99)
        return self.odd_ones.get(turn, share)

    def noise(self, law: Law, words: list[int], scale: float) -> list[Any]:
        return [law.quantile(self._share(law, f"{scale:.6g}")) for _ in words]

    def choice(self, word: int, weights: Any) -> int:
        share = self._share(*(f"{weight:.6f}" for weight in weights))
        return int(np.searchsorted(np.cumsum(weights), share * np.sum(weights)))

    def integers(self, words: list[int], low: int, high: int) -> list[Any]:
        drawn = [low + int(self._share(low, high) * (high - low)) for _ in words]
        self.allow_seeds(drawn if high - low >= WIDE else [])
        return drawn

    def other(self, word: int, law: Law, sample: Sample) -> Any:
        self.stop(Unmatched(""))


def _are_close(weights: Any, others: Any) -> bool:
    return len(weights) == len(others) and np.allclose(weights, others, 1e-6, 1e-12)
