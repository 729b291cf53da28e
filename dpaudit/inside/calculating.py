"""A subject's laws on given inputs, and the test of one against plain runs."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np
from scipy import special

from dpaudit.errors import SubjectError
from dpaudit.events.event import Event, Interval, hits_of
from dpaudit.exact.chances import Integrals
from dpaudit.exact.events import chance_of
from dpaudit.exact.laws import Law, Laws
from dpaudit.inside.examination import Examination
from dpaudit.neighbours.freezing import freeze
from dpaudit.neighbours.listed import Pairs
from dpaudit.online.mechanisms import mechanism_of
from dpaudit.outputs.batch import Batch
from dpaudit.subjects.functions import Failures
from dpaudit.tracing.record.symbols import Symbols
from dpaudit.tracing.record.tree import MOST_OUTPUTS, SymbolicInput
from dpaudit.tracing.stops import TooLarge, Unsupported, Untraceable

LEVEL = 1e-9
"""The chance that plain runs are found not to fit a law that is theirs."""
_RUNS, _BATCH, _MOST_CELLS, _PILOT = 300, 1_024, 2_000_000, 16
_A_GLANCE, _CURVED = 3_600, ("product", "reciprocal", "sqrt")
_MOST_FITTED = 8
"""A wrong model of a sampler shows on any input, so past so many only a witness is tested."""
_SHARE_OF_RUNS = 1 / 8
"""Of those that are left, one test takes no more."""
_NO_NUMBERS = "The inputs are not arrays of numbers of one shape."
_MOST_PARTS, _MOST_KEPT, _MORE_STEPS = 4, 64, 4


class Calculator:
    """Lists the paths of each input once. All its trees share their symbols."""

    def __init__(self, examination: Examination, most_outputs: int = MOST_OUTPUTS) -> None:
        self._most_outputs = most_outputs
        self.examination, self.integrals = examination, Integrals(Symbols())
        self.integrals.watch = lambda: examination.caller.charge(0)
        self._laws: dict[Hashable, Laws] = {}
        self._fitted: set[Laws] = set()
        self._rng = np.random.default_rng([examination.seed, 1])

    def law(self, x: Any, in_floats: bool = False) -> Law:
        """No answer may rest on it before `confirm`."""
        return self._of(x).on(x, in_floats)

    def require_promise(self, x: Any) -> None:
        """Raise `TooLarge` early, if the paths are many and few of them will have an integral."""
        explorer, symbols = self.examination.explorer, self.integrals.symbols
        most, explorer.most_steps = explorer.most_steps, min(explorer.most_steps, _A_GLANCE)
        try:
            self._of(x)
        except TooLarge:
            terms = (symbols.term(i) for i in range(len(symbols)) if symbols.draws[i])
            if any(term and (term.compute or term.function in _CURVED) for term in terms):
                raise
        finally:
            explorer.most_steps = most

    def over_the_reals(self, inputs: Sequence[Any]) -> Laws:
        """Laws in which no function of these inputs is rounded. Few more paths must give them."""
        explorer = self.examination.explorer
        if not all(isinstance(x, Real | np.ndarray) for x in inputs):
            raise Unsupported(_NO_NUMBERS)
        most = explorer.most_steps
        explorer.most_steps = min(most, _MORE_STEPS * explorer.steps + 1_000)
        try:
            data = np.array(inputs, dtype=float)
            return Laws(
                self.examination.tree(SymbolicInput(data.shape[1:], data.min(), data.max()))
            )
        except (TypeError, ValueError):
            raise Unsupported(_NO_NUMBERS) from None
        finally:
            explorer.most_steps = most

    def confirm(self, x: Any, law: Law, events: Sequence[Event] = ()) -> None:
        """Raise `Untraceable` unless plain runs follow the paths, as often as the law says."""
        self.examination.confirm(law.tree)
        if events or (law.laws not in self._fitted and len(self._fitted) < _MOST_FITTED):
            self._require_fit(x, law, events)
            self._fitted.add(law.laws)

    def _of(self, x: Any) -> Laws:
        key: Hashable = freeze(x) or object()
        if (laws := self._laws.pop(key, None)) is None:
            tree = self.examination.tree(x, self.integrals.symbols, self._most_outputs)
            laws = Laws(tree, self.integrals)
        self._laws[key] = laws
        if len(self._laws) > _MOST_KEPT:
            del self._laws[next(iter(self._laws))]
        return laws

    def _require_fit(self, x: Any, law: Law, events: Sequence[Event]) -> None:
        """The runs are made as a count makes them. The test is by Chernoff and Bonferroni."""
        events = [*events, *_marginals(self._plain_runs(x, _PILOT))]
        batch = self._plain_runs(x, None)
        for event, hits in zip(events, hits_of(events, batch), strict=True):
            with suppress(Unsupported):
                rate, (low, high) = hits.mean(), chance_of(law, event).floats
                stated = min(max(rate, low * (1 - LEVEL)), high * (1 + LEVEL))
                gap = special.rel_entr(rate, stated) + special.rel_entr(1 - rate, 1 - stated)
                if batch.size * gap > math.log(2 * len(events) / LEVEL):
                    raise Untraceable("Plain runs of the subject do not fit the law of its paths.")

    def _plain_runs(self, x: Any, size: int | None) -> Batch:
        examination, caller = self.examination, self.examination.caller
        examination.patches.use(frozenset())
        try:
            mechanism = mechanism_of(examination.subject, Pairs([(0, 1)]), x, Failures())
            is_batched = mechanism.is_batched and not caller.is_adapter
            cells = max(getattr(x, "size", 1), 1)
            left = caller.runs_left * _SHARE_OF_RUNS
            most = min(_BATCH if is_batched else _RUNS, _MOST_CELLS // cells, left)
            caller.charge(size := size or int(max(most, _PILOT)))
            with caller.timed():
                batch = mechanism.draw(size, self._rng).detached()
        except SubjectError:
            raise Untraceable("The subject fails on plain numbers, and on no path.") from None
        examination.agreement.runs += size
        return batch


def _marginals(pilot: Batch) -> Iterator[Event]:
    """Events on a few parts from all over the output, each at two values that the part took."""
    table = pilot.table()
    varied = np.flatnonzero((table.columns != table.columns[:, :1]).any(axis=1))
    rows = varied if len(varied) else np.arange(len(table.parts))
    for row in np.unique(
        rows[np.linspace(0, len(rows) - 1, min(_MOST_PARTS, len(rows)), dtype=int)]
    ):
        if len(values := np.sort(table.columns[row][np.isfinite(table.columns[row])])):
            for value in {float(values[len(values) // 5]), float(values[2 * len(values) // 3])}:
                yield Interval(table.parts[row], None, value)
