"""One stage of the search: explore widely, improve the best pairs locally, then settle on one."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from itertools import chain, islice, zip_longest

from numpy.random import Generator

from dpaudit.search import constants as const
from dpaudit.search.candidates import Candidate, Estimate
from dpaudit.search.choosing import best_estimate, choose, contenders, look_alike
from dpaudit.search.estimate_table import of_candidates
from dpaudit.search.goal import Goal
from dpaudit.search.racing import Racer, level
from dpaudit.search.walking import Walk


class Search:
    """The pairs tried so far, and the best of them."""

    def __init__(
        self,
        racer: Racer,
        rng: Generator,
        epsilon: float,
        leading: Sequence[Hashable],
        stops_early: bool,
    ) -> None:
        self.spent = 0
        self._leading = list(dict.fromkeys(leading))
        # A walk takes more of our own time than a cheap subject's runs do. Where all of those are
        # made in any case, the walks keep in proportion to them.
        cheapness = 1 if stops_early else min(racer.runner.effort / const.WALKING_EFFORT, 1)
        self._paths_per_root = const.PATHS_PER_ROOT * cheapness
        self._racer = racer
        self._runner = racer.runner
        self._proposer = racer.proposer
        self._rng = rng
        self._recipes = self._proposer.recipes(rng)
        self._proposed: dict[Hashable, None] = {}
        self._paths = self._proposer.paths(rng)
        self.first_paths = list(islice(self._paths, const.DEEP_PATHS))
        self._leaders: list[Candidate] = []
        # A small epsilon, or an event that is bound to be rare, takes more runs of a pair to show.
        self._difficulty = self._proposer.difficulty / min(max(epsilon or 1, 0.1), 1) ** 2
        # How many runs events are learned from. For a costly subject it is all of them.
        runs = const.LEARNING_RUNS * self._difficulty * self._runner.effort
        self.learn = int(max(runs, self._runner.left / const.LEARNING_DIVISOR))

    def stage(self, budget: int, spare: int, goal: Goal) -> tuple[Candidate, Estimate]:
        """The best pair and event after `budget` more runs, and `spare` ones if it is close."""
        runner, difficulty = self._runner, self._difficulty
        stop = runner.left - budget
        self.spent += budget
        if leading := self._leading[: 1 + budget // const.LEADING_RUNS]:
            field = [self._racer.enter(recipe) for recipe in leading]
            self._race(field, int(budget * const.LEADING_SHARE), goal)
            budget = runner.left - stop
        found = self._walk(int(budget * const.WALKING_SHARE), goal)
        found += self._screen(int(budget * const.SCREENING_SHARE), goal)
        budget = runner.left - stop
        per_pair = max(self._proposer.runs_per_pair, const.RUNS_PER_PAIR_PER_ROOT * budget**0.5)
        per_pair /= runner.effort
        passes = sum(budget > least * difficulty**0.6 for least in const.PASS_SIZES)
        passes *= self._proposer.has_variations

        exploring = int(budget * (const.EXPLORING_SHARE if passes else 0.5))
        # A small space is soon explored, and the fresh count has more use for the runs.
        enough = const.EXPLORED_RUNS * self._proposer.breadth * difficulty * runner.effort**2
        if passes and (saved := int(min(exploring - enough, exploring / 2))) > 0:
            exploring, stop = exploring - saved, stop + saved
        self._explore(exploring, found, per_pair, goal)
        # A subject may refuse the first few inputs, such as empty ones, and take others.
        if len(self._racer.tried) >= const.REFUSED_PAIRS:
            runner.require_some_output()

        varied: set[Hashable] = set()
        for to_go in range(passes, 0, -1):
            allowance = int(runner.left - stop - budget * const.SETTLING_SHARE) // to_go
            runs_each = max(const.VARIATION_RUNS * difficulty**0.75, per_pair)
            count = min(
                const.MOST_VARIATIONS, max(const.FEWEST_VARIATIONS, int(allowance / runs_each))
            )
            if field := list(islice(self._variations(goal, varied), count)):
                self._race(field, allowance, goal)
        return self._settle(runner.left - stop, spare, goal)

    def _walk(self, budget: int, goal: Goal) -> list[Candidate]:
        """The first paths again, with more runs a point each stage; and new ones, with few."""
        runner = self._runner
        steps: list[Candidate] = []
        stop, count = runner.left - budget, math.ceil(math.sqrt(budget) * self._paths_per_root)
        paths = chain(self.first_paths, self._paths)
        for to_go in range(count, 0, -1):
            if (
                runner.left - stop < 6 * const.FEWEST_WALK_RUNS
                or (path := next(paths, None)) is None
            ):
                break
            splits = min(path.length // 2, const.SPLITS_PER_BIT * path.length.bit_length())
            is_deep = count - to_go < const.DEEP_PATHS
            share = (runner.left - stop) / (min(to_go, 2 * const.DEEP_PATHS) if is_deep else to_go)
            each = max(int(share) // (2 * splits + 2), const.FEWEST_WALK_RUNS)
            each = min(each, runner.chunk // 2, const.MOST_WALK_RUNS)
            splits = min(splits, (runner.left - stop) // (2 * each) - 1)
            steps += Walk(self._racer, path, each, goal).steps(splits)
        return list(dict.fromkeys(steps))

    def _screen(self, budget: int, goal: Goal) -> list[Candidate]:
        """A few runs of each of many new pairs, which is enough to show a gross leak."""
        known = len(self._proposed)
        affordable = max(const.SCREENING_EFFORT / self._runner.effort, self._runner.spent**0.5)
        count = min(known + budget // (2 * const.SCREEN_RUNS), self._proposer.coverage, affordable)
        field = self._enter(int(count))[known:]
        if not field:
            return []
        self._racer.advance(field, const.SCREEN_RUNS, goal, self.learn)
        return self._racer.survivors(field, math.isqrt(len(field)), goal)

    def _enter(self, count: int) -> list[Candidate]:
        """The first `count` pairs that the relation proposes, if it has so many."""
        for recipe in islice(self._recipes, 8 * max(count - len(self._proposed), 0)):
            self._proposed[recipe] = None
            if len(self._proposed) == count:
                break
        return [self._racer.enter(recipe) for recipe in islice(self._proposed, count)]

    def _explore(self, budget: int, found: list[Candidate], per_pair: float, goal: Goal) -> None:
        difficulty = self._difficulty
        rung, breadth = budget // 3, self._proposer.breadth
        wanted = min(math.isqrt(budget) / 2, 8 * breadth + 40, 20 + budget / per_pair)
        wanted = min(wanted, const.MOST_PROPOSALS, rung / (const.RANK_RUNS * difficulty))
        # Touching every place once matters more than measuring each well.
        covering = min(
            2 * breadth, rung / (const.TOUCH_RUNS * difficulty), 8 * const.MOST_PROPOSALS
        )
        count = int(max(wanted, covering, min(8 if breadth > 12 else 12, rung // 8), 1))
        field = list(dict.fromkeys([*self._enter(count), *found]))
        stop = self._runner.left - budget
        if len(field) > 10 * const.DEEP_PROPOSALS:
            deep = field[: const.DEEP_PROPOSALS]
            self._racer.advance(deep, level(deep, budget // const.DEEP_DIVISOR), goal, self.learn)
        self._race(field, self._runner.left - stop, goal)

    def _race(self, field: list[Candidate], budget: int, goal: Goal) -> None:
        finalists = self._racer.halve(field, budget, const.FINALISTS, goal, self.learn)
        merged = list(dict.fromkeys([*self._leaders, *finalists]))
        self._leaders = self._racer.survivors(merged, const.LEADERS, goal)

    def _variations(self, goal: Goal, varied: set[Hashable]) -> Iterator[Candidate]:
        parents = self._parents(goal)
        estimates = [best_estimate(parent.estimates, goal) for parent in parents]
        streams = [
            islice(self._proposer.variations(parent.recipe, estimate.watched, self._rng), 1000)
            for parent, estimate in zip(parents, estimates, strict=True)
        ]
        varied.update(leader.recipe for leader in self._leaders)
        unseen = [(recipe for recipe in stream if recipe not in varied) for stream in streams]
        turns = [turn for turn in (0, 1, 0, 1, 2) if turn < len(parents)]
        for recipes in zip_longest(*(unseen[turn] for turn in turns)):
            for recipe, turn in zip(recipes, turns, strict=True):
                if recipe is not None and recipe not in varied:
                    varied.add(recipe)
                    yield self._racer.enter(recipe, estimates[turn])

    def _parents(self, goal: Goal) -> list[Candidate]:
        """The best pair, the one with most room for change among those that leak, the runner-up."""
        tried = list(self._racer.tried.values())
        best = choose(self._leaders, 2, goal, tried, optimism=0.0, kinds=2)
        rows = of_candidates(tried, goal, cautious=True)
        values = rows.forecast(rows.noise_caution())
        least = const.LEAKING_SHARE * values.max()
        leaking = [c for c, value in zip(tried, values, strict=True) if value > least]
        roomiest = max([best[0], *leaking], key=lambda c: self._proposer.room(c.recipe))
        return list(dict.fromkeys([best[0], roomiest, *best[1:]]))

    def _settle(self, budget: int, spare: int, goal: Goal) -> tuple[Candidate, Estimate]:
        racer, tried = self._racer, self._racer.tried.values()
        stop = self._runner.left - budget
        last = racer.halve(self._leaders, budget // 4, const.FINALISTS, goal, self.learn)
        # The last runs only count, so that the events learned last are measured without bias.
        for share, learn in ((0.5, const.FINALIST_LEARNING * self.learn), (1, 0)):
            last = contenders(last, goal, tried, const.FINALIST_MARGIN)
            racer.advance(last, level(last, int((self._runner.left - stop) * share)), goal, learn)
        for _ in range(const.TIE_BREAKS):
            last = contenders(last, goal, tried, const.TIE_MARGIN)
            if not look_alike(last, goal):
                racer.advance(last, level(last, spare // const.TIE_BREAKS), goal, learn=0)
        (winner,) = choose(last, 1, goal, tried, optimism=0.0)
        return winner, best_estimate(winner.estimates, goal)
