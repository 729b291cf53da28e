"""Which neighbouring loss matrices are worth trying, and in what order.

A leak may sit in one round, one action, one shape of change or one background. These are spread
over the proposals side by side, not crossed, so touching every round and every action takes about
as many pairs as there are rounds. Local moves then combine what each has shown.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count

import numpy as np
from numpy.random import Generator

from dpaudit.online.loss_sequences import Matrix
from dpaudit.online.scenarios import Row, Scenario, singling_out
from dpaudit.search import constants as const


@dataclass(frozen=True, eq=False)
class ScenarioMaker:
    """Scenarios for one size of problem. Around a user's matrix, only the changed round varies."""

    n_actions: int
    horizon: int
    allows: Callable[[Matrix], bool]
    """Whether two rows may differ by this much."""
    around: Matrix | None

    def scenarios(self, rng: Generator) -> Iterator[Scenario]:
        """Plain changes that sweep rounds and actions, mixed with changes on a background."""
        plain, reshaped = self._plain(rng), self._reshaped(rng)
        nearby, filled = self._with_nearby(rng), self._filled(rng)
        varied = [reshaped] if self.around is not None else [reshaped, nearby, filled, filled]
        for _ in range(4):
            yield next(plain)
        for turn in count():
            swept = 3 * turn > max(self.horizon, 2 * self.n_actions)
            for place, source in enumerate([plain, None] if swept else [plain, plain, None, plain]):
                yield next(source or varied[(turn + place) % len(varied)])
            if swept:
                yield next(varied[(turn + 2) % len(varied)])

    def variations(
        self, parent: Scenario, watched: Sequence[int], rng: Generator
    ) -> Iterator[Scenario]:
        """Scenarios a move or two from `parent`, the likeliest to gain first."""
        # The round just before the change shows has the longest run of rounds counted with it.
        shows = min((t for t in watched if t > parent.round), default=parent.round + 1)
        anchored = parent.at(shows - 1)
        moves: list[tuple[float, Scenario]] = [(2.5, anchored)]
        moves += [(4 + abs(step), parent.at(parent.round + step)) for step in (-1, 1, -2, 2)]
        others = rng.permutation(self.n_actions)[:64].tolist()
        moves += [
            (2 + 3 * i / len(others), parent.favouring(action)) for i, action in enumerate(others)
        ]
        changes = self._changes(parent.round, parent.action, rng)
        moves += [
            (3 + i / 2, replace(parent, first=x, second=y)) for i, (x, y) in enumerate(changes)
        ]
        if self.around is None:
            moves += self._background_moves(parent, anchored, rng)
        for _, scenario in sorted(moves, key=lambda move: move[0]):
            yield scenario
        for _ in range(64):
            yield self._mutated(moves[rng.integers(len(moves))][1], rng)

    def simplifications(
        self, scenario: Scenario, watched: Sequence[int]
    ) -> Iterator[tuple[Hashable, Scenario]]:
        """Scenarios with fewer rounds or plainer losses."""
        if self.around is not None:
            return
        needed = max(scenario.round, *watched, 0) + 1 if watched else scenario.horizon
        yield ("cut", needed), scenario.until(min(needed, scenario.horizon))
        yield "bare", replace(scenario, fill=None).with_nearby(None)
        yield "no fill", replace(scenario, fill=None)
        for t in const.FEW_ROUNDS:
            if t < scenario.round:
                yield ("round", t), scenario.at(t)
        for extra in const.FEW_ROUNDS:
            if scenario.round + extra + 1 < scenario.horizon:
                yield ("rounds", scenario.round, extra), scenario.until(scenario.round + extra + 1)
        nearby, before, after = scenario.nearby, scenario.before, scenario.after
        for fewer in ((before, 0), (0, after), (before // 2, after // 2), (before, after - 1)):
            yield ("nearby", fewer), scenario.with_nearby(nearby, *fewer)
        first, second = self._usual_change(scenario.action)
        yield "usual change", replace(scenario, first=first, second=second)

    def _background_moves(
        self, parent: Scenario, anchored: Scenario, rng: Generator
    ) -> Iterator[tuple[float, Scenario]]:
        behind, ahead = self._row(parent.action, 1, 0), self._row(parent.action, 0, 1)
        nearby, before, after = parent.nearby, parent.before, parent.after
        for step in (1, -1, 2, before + after):
            yield abs(step) ** 0.5, parent.with_nearby(nearby, before + step, after)
            yield abs(step) ** 0.5 + 1, parent.with_nearby(nearby, before, after + step)
        for rank, depth in enumerate(const.BEHIND_DEPTHS):
            yield 0.5 + rank * 0.6, anchored.with_nearby(behind, before=depth)
            yield 1 + rank * 2, parent.with_nearby(behind, before=depth)
            yield 1 + rank * 2, parent.with_nearby(behind, after=depth)
        for rank, depth in enumerate(const.AHEAD_DEPTHS):
            yield 1.5 + rank * 0.4, anchored.with_nearby(ahead, before=depth)
        yield 2, replace(parent, fill=None)
        yield 3, parent.with_nearby(None)
        for rank, (first, second, fill) in enumerate(
            self._settings(parent.round, parent.action, rng)
        ):
            yield 3 + rank / 4, replace(parent, first=first, second=second, fill=fill)
        # Thresholds on the totals themselves are met one round at a time.
        zeros, ones = self._row(parent.action, 0, 0), self._row(parent.action, 1, 1)
        if self.allows(np.subtract(zeros, ones)):
            for depth in range(1, 17):
                raised = replace(anchored, first=zeros, second=ones)
                yield 5 + depth / 2, raised.with_nearby(ones, depth)
        if isinstance(parent.fill, tuple):
            for factor in (0.5, 2):
                scaled = tuple(min(1.0, loss * factor) for loss in parent.fill)
                yield 2, replace(parent, fill=scaled)

    def _mutated(self, scenario: Scenario, rng: Generator) -> Scenario:
        """With one action's losses redrawn, in the change or in the background."""
        action, loss = int(rng.integers(self.n_actions)), float(rng.choice([0, 0.5, 1]))

        def edited(row: Row) -> Row:
            return (*row[:action], loss, *row[action + 1 :])

        if self.around is None and rng.random() < 0.5:
            nearby = edited(scenario.nearby or (0.0,) * self.n_actions)
            return scenario.with_nearby(
                nearby, scenario.before or int(rng.integers(1, 5)), scenario.after
            )
        first, second = edited(scenario.first), scenario.second
        if rng.random() < 0.5 or not self.allows(np.subtract(first, second)):
            second = edited(second)
        return replace(scenario, first=first, second=second)

    def _plain(self, rng: Generator) -> Iterator[Scenario]:
        actions = self._actions(rng)
        while True:
            # Every round once a lap, early ones sooner: most leaks show there, and read best.
            delays = (
                rng.exponential(size=self.horizon)
                * np.arange(1, self.horizon + 1) ** const.SWEEP_EARLINESS
            )
            delays[:3] = np.arange(-3, 0)[: self.horizon]
            for t in np.argsort(delays)[:4096].tolist():
                action = next(actions)
                yield Scenario(self.horizon, t, action, *self._usual_change(action))

    def _places(self, rng: Generator) -> Iterator[tuple[int, int]]:
        """Rounds, most of them early enough for their effect to show; and actions in turn."""
        for action in self._actions(rng):
            yield int(self.horizon * rng.random() ** const.DRAW_EARLINESS), action

    def _reshaped(self, rng: Generator) -> Iterator[Scenario]:
        for turn, (t, action) in enumerate(self._places(rng)):
            changes = self._changes(t, action, rng)
            lap, shape = divmod(turn, len(changes))
            yield Scenario(self.horizon, t if lap else 0, action, *changes[shape])

    def _with_nearby(self, rng: Generator) -> Iterator[Scenario]:
        for t, action in self._places(rng):
            nearby = self._row(action, *[(1, 0), (0, 1), (1, 0), (1, 1)][rng.integers(4)])
            depth = int(12 ** rng.random())
            sides = [(depth, 0), (0, depth), (depth, depth)][rng.integers(3)]
            yield Scenario(self.horizon, t, action, *self._usual_change(action)).with_nearby(
                nearby, *sides
            )

    def _filled(self, rng: Generator) -> Iterator[Scenario]:
        for turn, (t, action) in enumerate(self._places(rng)):
            settings = self._settings(t, action, rng)
            first, second, fill = settings[turn % len(settings)]
            yield Scenario(self.horizon, t, action, first, second, fill)

    def _settings(self, t: int, action: int, rng: Generator) -> list[tuple[Row, Row, Row | int]]:
        """Each fill with the usual change, with another, and as the one round that stands out."""
        changes, settings = self._changes(t, action, rng), []
        for fill in self._fills(action, rng):
            settings += [(*self._usual_change(action), fill)]
            if isinstance(fill, tuple):
                odd = self._row(action, fill[action] < 0.5, fill[action - 1] < 0.5)
                alone = self._row(action, fill[action] < 0.5, fill[action - 1])
                settings += [(fill, odd if self.allows(np.subtract(fill, odd)) else alone, fill)]
            settings += [(*changes[rng.integers(len(changes))], fill)]
        return settings

    def _actions(self, rng: Generator) -> Iterator[int]:
        yield from dict.fromkeys([0, self.n_actions - 1, *rng.permutation(self.n_actions).tolist()])
        while True:
            yield from rng.permutation(self.n_actions).tolist()

    def _row(self, action: int, own: float, others: float) -> Row:
        return singling_out(self.n_actions, action, float(own), float(others))

    def _usual_change(self, action: int) -> tuple[Row, Row]:
        """The action goes from sole winner to sole loser, or as near to that as is allowed."""
        row = partial(self._row, action)
        reversal = row(0, 1), row(1, 0)
        return reversal if self.allows(np.subtract(*reversal)) else (row(0, 0), row(1, 0))

    def _changes(self, t: int, action: int, rng: Generator) -> list[tuple[Row, Row]]:
        row = partial(self._row, action)
        is_action = np.arange(self.n_actions) == action
        is_rival = np.roll(is_action, int(rng.integers(1, self.n_actions)))
        half = (rng.random(self.n_actions) < 0.5) & ~is_rival | is_action
        x, y = rng.random((2, self.n_actions)).round(2)
        if self.around is not None:
            x = self.around[t]
        arrays: list[tuple[Sequence[float] | Matrix, Sequence[float] | Matrix]] = [
            (row(0, 0), row(1, 1)),
            (row(0, 0), row(1, 0)),
            (row(0, 1), row(1, 1)),
            (1.0 - half, 1.0 * half),
            (row(0, 1), row(1, 0)),
            (row(0, 1), 1.0 - is_rival),
            (row(1, 0), 1.0 * is_rival),
            (row(0, 0), row(0, 1)),
            (row(1, 0), row(1, 1)),
            (row(0, const.FAINT_LOSS), row(const.FAINT_LOSS, 0)),
            (row(0, 0), row(const.FAINT_LOSS, 0)),
            (row(0.5, 0.5), row(1, 0)),
            (row(0, 0.5), row(1, 0.5)),
            (x, y),
            (x, 1 - x.round()),
            (x, np.where(is_action, 1 - x.round(), x)),
        ]
        return [
            (tuple(map(float, first)), tuple(map(float, second)))
            for first, second in arrays
            if self.allows(np.subtract(first, second))
        ]

    def _fills(self, action: int, rng: Generator) -> list[Row | int]:
        row, seed = partial(self._row, action), 2 * int(rng.integers(1 << 30))
        return [
            *(
                row(0, 1),
                row(1, 0),
                row(const.FAINT_LOSS, 0),
                row(1, 1),
                row(0.1, 0),
                row(0.5, 0.5),
            ),
            *(row(0, const.FAINT_LOSS), seed, seed + 1, row(0, 0.25), row(0.25, 0), row(0.5, 1)),
        ]
