"""Lists a tree of paths, by running the subject again until no decision is left untried."""

from __future__ import annotations

import math
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from enum import Enum
from random import Random
from types import FrameType, FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from dpaudit.neighbours.copying import copier, repeated_rows, told_by_identity
from dpaudit.tracing.intercept import overrides
from dpaudit.tracing.intercept.patches import Patches
from dpaudit.tracing.intercept.reach import is_subjects_class
from dpaudit.tracing.laws import UNIFORM
from dpaudit.tracing.record import regions
from dpaudit.tracing.record.binding import Binding
from dpaudit.tracing.record.calls import Caller, Outcome
from dpaudit.tracing.record.drawing import Drawing
from dpaudit.tracing.record.instructions import Identity
from dpaudit.tracing.record.mirroring import Mirror
from dpaudit.tracing.record.path import UNSEEN, Affine, Path, Piece
from dpaudit.tracing.record.releasing import Releasing
from dpaudit.tracing.record.state import (
    Scratch,
    Surroundings,
    fingerprint,
    is_made_in_a_run,
    may_hide,
)
from dpaudit.tracing.record.symbols import FEW_FLAGS, ONE, ZERO, Symbols
from dpaudit.tracing.record.tree import (
    MAX_PATHS,
    MAX_STEPS,
    MOST_OUTPUTS,
    Leaf,
    Node,
    Option,
    Repeat,
    Stage,
    SymbolicInput,
    Tree,
)
from dpaudit.tracing.record.watching import (
    Raising,
    Watch,
    globals_of,
    is_followed,
    raising,
    sees_symbols,
)
from dpaudit.tracing.sites import here, site_of
from dpaudit.tracing.stops import Note, OutOfSteps, Stop, TooLarge, Untraceable
from dpaudit.tracing.symbolic.arrays import TracedArray
from dpaudit.tracing.symbolic.forms import Form

_PATHS_PAST_A_BRANCH = 150
"""After a branch on raw data only a small tree can still be proved, by merging its paths."""
_MOST_PASSES, _PASSES_OF_RARE, _RARE = 256, 16, 1e-30
"""A loop is cut after so many decided passes; or after fewer, once its coins make it that rare."""
_ENOUGH_TO_GUESS = 16
_MIRRORED_IN_A_RUN = 64
"""Calls of one outline, in a run that a plain run is compared with."""
_FIRST_HOOKS = frozenset({"buffers", "casts", "lazy scalars", "rebinding", "overrides"})
_HIDDEN_DRAW = "The learner keeps noise where it cannot be seen. Keep it in the state."
_ONE_OBJECT = (
    "A record whose class has no `==` is one object in several rows, which then change together. "
    "Make it a dataclass, an enum's member or a dict."
)
_NOT_ITS_COPY = (
    "The subject holds an object of its input, and a run gets a copy that is not equal to it. Make "
    "that object an enum's member, a dataclass or text."
)
_NOT_REPEATABLE = (
    "The same input and draws gave two results, so some randomness or state is out of sight."
)


class _Ended(Stop):
    """The rest of this run is known, or is not to be explored."""


class _Again(Stop):
    """The tree is to be started anew, with other hooks."""


class Explorer:
    """Lists the paths of one subject, on any input."""

    def __init__(self, caller: Caller, patches: Patches) -> None:
        self.caller, self.patches, self.hooks = caller, patches, _FIRST_HOOKS
        self.watch, self.scratch = Watch(), Scratch(caller.subject)
        self.steps, self.most_steps = 0, MAX_STEPS
        """The steps of all trees so far, and the most that one may take."""
        self.last_step = math.inf
        """The most that all may take."""
        self.rarest = _RARE
        """A loop is cut where its coins have made the path so rare."""
        self.random = Random(0)
        self.mirrored = Counter[Hashable]()
        """Each kind of call meets the mirror once, though no plain run may reach its path."""
        self.uses_of_is: list[Note] = []
        """Where `is` may tell equal values apart."""
        self.may_merge = True
        """Whether all state is in sight, so that two states that look alike have one future."""
        self.last: Tree | None = None
        """The latest tree, though it be unfinished."""

    def tree(
        self, x: Any, symbols: Symbols | None = None, most_outputs: int = MOST_OUTPUTS
    ) -> Tree:
        """Raises `Untraceable` if the tree would not be the subject's, or is too large."""
        while True:
            self.patches.use(self.hooks)
            tree = Tree(Symbols() if symbols is None else symbols, x, self.hooks, most_outputs)
            for _ in range(int(np.prod(x.shape))) if type(x) is SymbolicInput else ():
                tree.symbols.datum(x.low, x.high)
            self.last = tree
            try:
                with suppress(_Again), self.scratch.marked():
                    _Exploration(self, tree).complete()
                    return tree
            finally:
                tree.stages.sort(key=lambda stage: stage.start)

    def follow(self, tree: Tree, route: list[Leaf], rng: Random) -> None:
        """Run the subject on symbols once more, through these leaves and before a mirror."""
        self.patches.use(tree.hooks)
        with self.scratch.marked():
            run = _Run(_Exploration(self, tree), route[::-1])
            run.mirror = Mirror(run, rng, Counter(), _MIRRORED_IN_A_RUN)
            run.run()


class _Exploration:
    def __init__(self, explorer: Explorer, tree: Tree) -> None:
        self.explorer, self.tree = explorer, tree
        self.surroundings = Surroundings(explorer.caller.subject)
        self.states: dict[Hashable, Stage] = {}
        self.has_parted = self.has_repeats = False
        self._n_checked = 0
        explorer.may_merge &= self.surroundings.are_legible
        self.last_step = min(explorer.steps + explorer.most_steps, explorer.last_step)
        self.too_long = OutOfSteps(f"Listing the paths takes over {explorer.most_steps:,} steps.")
        for found in self.surroundings.objects:
            # A function in Python is watched when it is called. Every dataclass holds `hash`.
            is_compiled = callable(found) and type(found) is not FunctionType
            if sees_symbols(found) or (
                is_compiled and found is not hash and not is_followed(found)
            ):
                raise Untraceable(f"The subject holds `{found.__name__}`, which is out of sight.")

    def complete(self) -> None:
        explorer, tree = self.explorer, self.tree
        if told_by_identity(repeated_rows(copier(tree.x)())):
            raise Untraceable(_ONE_OBJECT)
        originals = told_by_identity(tree.x)
        start = explorer.steps
        spare = _PATHS_PAST_A_BRANCH
        while _route(tree.stages[0]) is not None:
            run = _Run(self, [])
            run.mirror = Mirror(run, explorer.random, explorer.mirrored, 1)
            try:
                with suppress(_Ended), explorer.watch.watching(run):
                    run.run()
            except Untraceable:
                self._learn_from(run)
                raise
            self._learn_from(run)
            explorer.scratch.mark()
            self.surroundings.require_unchanged()
            if not self.surroundings.ids.isdisjoint(map(id, originals)):
                raise Untraceable(_NOT_ITS_COPY)
            tree.n_runs, tree.n_coins = tree.n_runs + 1, max(tree.n_coins, run.n_coins)
            tree.keeps_types &= not run.has_listed
            explorer.steps += len(run.draws) + run.n_summed // 1000
            each = (explorer.steps - start) / tree.n_runs
            if explorer.steps + each * _runs_to_come(tree) > self.last_step:
                raise self.too_long
            if self.has_parted and (spare := spare - run.n_leaves) < 0:
                raise TooLarge("The subject branches on raw data in too many ways.")

    @contextmanager
    def between_runs(self) -> Iterator[Surroundings]:
        """The surroundings in the middle of a run, without what the subject has bound in it."""
        with self.explorer.scratch.marked():
            yield self.surroundings

    def is_as_between_runs(self) -> bool:
        """A fingerprint leaves out the surroundings, which a run may change and then put back."""
        with suppress(Untraceable), self.between_runs() as surroundings:
            surroundings.require_unchanged()
            return True
        return False

    def _learn_from(self, run: _Run) -> None:
        explorer = self.explorer
        hooks = explorer.hooks | run.wanted_hooks
        hooks -= {"lazy scalars"} if run.compares_identities else set()
        explorer.may_merge &= self.surroundings.are_legible
        is_wrong = (len(self.tree.stages) > 1 or self.has_repeats) and not explorer.may_merge
        if is_wrong or hooks != explorer.hooks or explorer.patches.use(hooks):
            explorer.hooks = hooks
            raise _Again("")
        if explorer.uses_of_is and (told := self._told_by_is(run)):
            raise Untraceable(f"`is` may tell {told}.", *explorer.uses_of_is)
        if run.stale:
            notes = [(site, "adds symbols in place") for site, _ in run.stale.values()]
            raise Untraceable("An array that has two names cannot hold symbols.", *notes)

    def _told_by_is(self, run: _Run) -> str:
        names, objects = self.surroundings.names, self.surroundings.objects
        unchecked, self._n_checked = objects[self._n_checked :], len(objects)
        if "__class__" in names or {"dtype", "type"} <= names:
            return "a symbol's class from a number's. Use `isinstance`"
        if any(overrides.of(held, run.hooks) for held in unchecked):
            return "a function from its stand-in. Use `==`"
        return "a symbol from a small whole number. Use `==`" * (run.has_ints & run.may_tell_ints)


def _runs_to_come(tree: Tree) -> float:
    """A guess, made now and then. A run lists one path among the stages of each round."""
    waiting: dict[int, float] = defaultdict(float)
    for stage in tree.stages if tree.n_runs.bit_count() == 1 else ():
        n_listed = len(stage.leaves)
        guess = n_listed / stage.listed - n_listed if n_listed >= _ENOUGH_TO_GUESS else 0
        waiting[stage.start] += len(stage.untried) and max(len(stage.untried), guess)
    return max(waiting.values(), default=0)


def _route(stage: Stage) -> list[Leaf] | None:
    """The leaves that lead to a stage with something untried, the last first."""
    stack = [stage]
    while stack:
        if stack[-1].untried:
            return [earlier.unfinished[-1] for earlier in stack[-2::-1]] if len(stack) > 1 else []
        if stack[-1].unfinished:
            stack.append(stack[-1].unfinished[-1].following)  # type: ignore[arg-type]
        elif stack.pop() and stack:
            stack[-1].unfinished.pop()
    return None


class _Run(Drawing, Binding, Releasing):
    """Follows known decisions to one that is untried, and takes the first option from there on."""

    def __init__(self, exploration: _Exploration, route: list[Leaf]) -> None:
        tree = exploration.tree
        super().__init__(tree.symbols, tree.hooks, tree.most_outputs)
        self._exploration, self._tree, self._route = exploration, tree, route
        self.n_leaves = 0
        self._kept: list[Any] = []
        self._errors: list[BaseException] = []
        self._callers_error = sys.exception()
        self._enter(self._tree.stages[0])

    def _enter(self, stage: Stage) -> None:
        self._route = self._route or ([] if stage.untried else _route(stage))  # type: ignore[assignment]
        if self._route is None:
            self.stop(_Ended(""))
        self._known = self._route.pop() if self._route else None
        self._planned = self._known.decisions if self._known else stage.untried.popleft()
        self._stage, self._slot = stage, (stage.root, 0)
        self._decisions: list[int] = []
        self._actions: list[Piece] = []
        self.constraints, self.choices, self.log = [], [], []
        self._share, self._passes, self.is_truncated = 1.0, 0, False
        self._unconfirmed: Note | None = None
        self._raisings: list[Raising] = []
        self._n_executed = self._exploration.explorer.watch.n_executed

    def input(self, x: Any) -> Any:
        if type(self._tree.x) is not SymbolicInput:
            return super().input(x)
        forms = (Form(self, ZERO, {i: ONE}) for i in range(x.size))
        return TracedArray(np.fromiter(forms, object, x.size).reshape(x.shape))

    def step(self, count: int) -> None:
        self._exploration.explorer.steps += count
        if self._exploration.explorer.steps > self._exploration.last_step:
            self.stop(self._exploration.too_long)

    def decide(self, key: Hashable, options: Callable[[], list[Option]]) -> Any:
        self.make_room(0)
        children, place = self._slot
        if place not in children:
            if len(self._decisions) < len(self._planned):
                self._differs()
            children[place] = self._new_node(key, options)
        if type(node := children[place]) is not Node or node.key != key:
            self._differs()
        assert type(node) is Node
        taken = self._planned[depth] if (depth := len(self._decisions)) < len(self._planned) else 0
        self._decisions.append(taken)
        self.n_decisions += 1
        result, constraints, choice = node.options[taken]
        self._slot = node.children, taken
        self.step(max(len(constraints), 1))
        self.constraints += constraints
        self.choices += [choice] if choice else []
        self._share /= len(node.options)
        return result

    def _new_node(self, key: Hashable, options: Callable[[], list[Option]]) -> Node:
        try:
            possible = [new for option in options() if (new := self._possible(option))]
        except Stop as stop:
            self.stop(stop)
        if not possible:  # The path was empty all along, though that could not be shown.
            self._end(lambda leaf: self._stage.leaves.remove(leaf))
        if len(possible) == 1 and not possible[0].choice:
            possible = [Option(possible[0].result)]  # Its constraints follow from the others.
        # Breadth first, so that a tree which is too large shows that in few runs.
        self._stage.untried += [(*self._decisions, i) for i in range(1, len(possible))]
        self._stage.n_paths += len(possible) - 1
        if self._stage.n_paths > MAX_PATHS:
            self.stop(TooLarge(f"The subject has over {MAX_PATHS:,} paths."))
        forms = (row.form for option in possible for row in option.constraints)
        self._exploration.has_parted |= any(not self.symbols.draws_in(form) for form in forms)
        return Node(key, possible)

    def _possible(self, option: Option) -> Option | None:
        if not all(row.form.terms or regions.holds(row) for row in option.constraints):
            return None
        rows = tuple(row for row in option.constraints if row.form.terms)
        near, size = list(rows), 0
        while size < (size := len(near)):
            linked = {i for row in near for i in row.form.terms}
            near = [*rows, *(r for r in self.constraints if not linked.isdisjoint(r.form.terms))]
        self.step(len(near) ** 2 // 16 + sum(len(row.form.terms) for row in near) // 64)
        if rows and regions.is_empty(near, self.symbols):
            return None
        return option._replace(constraints=rows)

    def _differs(self) -> None:
        self.stop(
            Untraceable(_NOT_REPEATABLE, (here(), "is reached on one run, and not on the next"))
        )

    def _leaf(self, outcome: Outcome | None = None) -> Leaf:
        """End the stage here."""
        children, place = self._slot
        output, returned = (
            (*self._actions, *(outcome.output if outcome else ())),
            outcome and outcome.returned,
        )
        if self._known is not None:
            if children.get(place) is not self._known or output != self._known.path.output:
                self._differs()
            return self._known
        if place in children or len(self._decisions) < len(self._planned):
            self._differs()
        path = Path(
            self.symbols, tuple(self.constraints), dict(enumerate(self.choices)), output, returned
        )
        leaf = Leaf(path, tuple(self._decisions), tuple(self.log), unconfirmed=self._unconfirmed)
        forms = (
            *(row.form for row in path.constraints),
            *(w for c in self.choices for w in c.weights),
        )
        if self._stage.start and not {*map(self._root, self.symbols.draws_in(*forms))} <= {
            e for e in self.log if type(e) is int
        }:
            self.stop(Untraceable(_HIDDEN_DRAW, (here(), "uses a draw of an earlier round")))
        leaf.raisings, leaf.is_truncated = tuple(self._raisings), self.is_truncated
        leaf.has_new_code = self._exploration.explorer.watch.n_executed > self._n_executed
        children[place] = leaf
        self._stage.leaves.append(leaf)
        self._stage.listed += max(self._share, 1e-300)
        self.n_leaves += 1
        return leaf

    def _end(self, mark: Callable[[Leaf], object]) -> None:
        mark(self._leaf())
        self.stop(_Ended(""))

    def run(self) -> None:
        x = np.zeros(self._tree.x.shape) if type(self._tree.x) is SymbolicInput else self._tree.x
        outcome = self._exploration.explorer.caller.call(self, x, self.release)
        if self.error is not None:
            self._tree.errors.append(self.error)
            if not any(self.error is known for known in self._errors):
                self._doubt(self.error)
        elif self._exploration.explorer.caller.is_learner:
            outcome = Outcome((), None)
        if self.unseen:
            details = tuple(self.unseen.items()), *self.behind_unseen
            unseen = (Piece(UNSEEN, "form", detail) for detail in details)
            outcome = outcome._replace(output=(*outcome.output, *unseen))
        self._leaf(outcome)

    # What a learner's loop and the watch report

    def releases(self, kind: type) -> None:
        if is_made_in_a_run(kind, self._exploration.surroundings.ids):
            reason = f"The class `{kind.__name__}` is made anew in each run, and may hold the data."
            self.stop(Untraceable(f"{reason} Define it outside the subject."))
        if not issubclass(kind, Enum) and may_hide(kind):
            reason = f"The class `{kind.__name__}` changes how its objects are read."
            self.stop(Untraceable(f"{reason} Return a list, a dict or a dataclass."))

    def played(self, t: int, action: int) -> None:
        self._actions.append(Piece((t,), "action", action))

    def updated(self, t: int, state: Any) -> None:
        self.step(1)
        self.begin_round(t + 1)
        state = state, self._exploration.explorer.scratch.values()
        if self._known is not None:
            if (following := self._known.following) and following.start == t + 1:
                if len(self._decisions) < len(self._planned):
                    self._state(state)
                self._leaf()
                self._enter(following)
        elif self._share < 1 and (key := self._state(state)) is not None:
            with self._exploration.between_runs() as surroundings:
                surroundings.require_unchanged()
            leaf, states = self._leaf(), self._exploration.states
            if (t, key) not in states:
                states[t, key] = Stage(t + 1)
                self._tree.stages.append(states[t, key])
            leaf.following = states[t, key]
            self._stage.unfinished.append(leaf)
            self._enter(leaf.following)

    @property
    def _may_merge(self) -> bool:
        return self._exploration.explorer.may_merge and not self.fixed_seeds

    def _state(self, state: Any) -> Hashable | None:
        """None if an earlier draw can be reached from the state, or it cannot be read in full.

        A few comparisons of noisy values, such as which actions survive, are decided to that end.
        """
        if not self._may_merge or self.stale:
            return None
        symbols, flags = self.symbols, list[Affine]()

        def of_form(cell: Form) -> Hashable | None:
            forms, _ = described = self._described(cell)
            flags.extend(noisy := [form for form in forms if symbols.draws_in(form)])
            return described if all(map(self._is_open, noisy)) else None

        around, unsorted = self._exploration.surroundings, list[Any]()
        if (key := fingerprint(state, around, of_form, unsorted=unsorted)) is None:
            return None
        if flags or unsorted:
            ranked = (c for order in unsorted for r in order._rankings for c in r.cells)
            is_of_data = any(type(c) is Form and not self._is_open(self.affine(c)) for c in ranked)
            if (
                is_of_data
                or len({i for f in flags for i in symbols.flags_behind(f) or ()}) > FEW_FLAGS
            ):
                return None
            for form in flags:
                self._listed(self._looked_at([form])[0])
            for order in unsorted:
                _ = order.cells
            flags.clear()
            key = fingerprint(state, around, of_form)
        of_data = frozenset((i, v) for i, v in self.decided.items() if not symbols.draws[i])
        return None if flags or key is None else (key, of_data)

    def _described(self, cell: Form) -> tuple[tuple[Affine, ...], str]:
        history, forms = self.sign_of(cell) or ("", ())
        return (self.affine(cell), *forms), history

    def _is_open(self, form: Affine) -> bool:
        """Whether it hangs only on comparisons of noisy values. A coin costs less unseen."""
        symbols, flags = self.symbols, self.symbols.flags_behind(form)
        laws = [{symbols.law(j) for j in symbols.draws[i]} for i in flags or ()]
        return flags is not None and all(own and UNIFORM not in own for own in laws)

    def met(self, frame: FrameType, identities: list[Identity]) -> None:
        self.compares_identities |= bool(identities)
        if lines := [line for line, kind, _ in identities if kind is not bool]:
            explorer, place = self._exploration.explorer, (frame.f_code.co_filename, lines[-1])
            explorer.uses_of_is.append(((place,), "uses `is`"))
            explorer.may_merge = False
        with self._exploration.between_runs() as surroundings:
            surroundings.extend(globals_of(frame))

    def stores(self, holder: Any) -> None:
        """A library may hand out one object to all, which no walk from the subject would find."""
        kind, exploration = type(holder), self._exploration
        if kind is not SimpleNamespace and not is_subjects_class(kind):
            # A descriptor may be watched, and what it gives may not.
            is_watched = id(holder) in exploration.surroundings.ids and not hasattr(kind, "__get__")
            exploration.explorer.may_merge &= is_watched

    def raised(self, error: BaseException, is_stated: bool) -> None:
        if not any(error is known for known in self._errors):
            self._errors.append(error)
            self._raisings.append(raising(error))
            if not is_stated:
                self._doubt(error)

    def _doubt(self, error: BaseException) -> None:
        if not any(error is known for known in self.modelled):
            # It may be raised for one of the types only. The next tree decides each maximum.
            self.compares_identities |= self.has_open_kinds
            note = f"raises {type(error).__name__} on symbols"  # Its message may hold data.
            self._unconfirmed = self._unconfirmed or (site_of(error) or here(), note)

    def looped(self, seen: dict[Any, Any], live: dict[str, Any]) -> None:
        if seen.get("depth") == (depth := len(self._decisions)) or self.stopped:
            return
        seen["depth"], self._passes = depth, self._passes + 1
        handled = sys.exception() is not self._callers_error and sys.exception()
        state = tuple(live.items()), handled, self._exploration.explorer.scratch.values()
        around = self._exploration.surroundings
        key = self._may_merge and fingerprint(state, around, self._described, self._kept)
        if key and self._exploration.is_as_between_runs():
            sizes = len(self.constraints), len(self.choices), len(self.log)
            repeat = seen.setdefault(key, here_now := Repeat(tuple(self._decisions), *sizes))
            if repeat is not here_now and self._is_fresh_since(repeat):
                self._exploration.has_repeats = True
                self._end(lambda leaf: setattr(leaf, "repeat", repeat))
        rarest = self._exploration.explorer.rarest
        may_be_rare = self._passes > _PASSES_OF_RARE or rarest > _RARE
        if self._passes > _MOST_PASSES or (may_be_rare and self._rarity() < rarest):
            self._end(lambda leaf: setattr(leaf, "cut", here()))

    def _is_fresh_since(self, repeat: Repeat) -> bool:
        """Whether the passes since then looked at no earlier draw, so that all are alike."""
        weights = (w for choice in self.choices[repeat.n_choices :] for w in choice.weights)
        forms = (*(row.form for row in self.constraints[repeat.n_constraints :]), *weights)
        earlier = {entry for entry in self.log[: repeat.n_logged] if type(entry) is int}
        roots = (self._root(i) for i in self.symbols.draws_in(*forms))
        return earlier.isdisjoint(roots)

    def _root(self, index: int) -> int:
        parent = self.symbols[index].parent  # type: ignore[union-attr]
        return index if parent is None else self._root(parent)

    def _rarity(self) -> float:
        """The chance of the coins and choices so far, where that is a plain number."""
        chance = 1.0
        for weights, outcome, _ in self.choices:
            chance *= 1 if weights[outcome].terms else float(weights[outcome].constant)
        for row in self.constraints:
            ((index, _), *others) = row.form.terms.items()
            if not others and self.symbols.ranges[index] == (0, 1) and self.symbols.law(index):
                low, high = regions.bounds(Affine(ZERO, {index: ONE}), [row], self.symbols)
                chance *= float(high - low)
        return chance
