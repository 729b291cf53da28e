"""Two states that some code can tell apart are never merged, wherever they differ."""

import abc
import collections
import functools
import math
import random
import statistics
import types
from typing import NamedTuple

import numpy as np
import pytest

import dpaudit
import dtol
from dpaudit import LossSequences, Vectors
from dpaudit.inside.examination import Examination
from dpaudit.tracing.isolation import isolated
from dpaudit.tracing.record.state import Surroundings, fingerprint
from dpaudit.tracing.record.tree import SymbolicInput
from dpaudit.tracing.stops import Untraceable
from dpaudit.tracing.symbolic.arrays import TracedArray


class Remembering:
    """It plays its first action again. `put` makes the state that holds it, and `get` reads it."""

    def __init__(self, put, get):
        self.put, self.get = put, get

    def init(self, n_replicas, n_actions, horizon, rng):
        return n_replicas, self.put(0)

    def act(self, state, t, rng):
        return np.full(state[0], self.get(state[1]) if t else rng.integers(2))

    def update(self, state, t, actions, losses, rng):
        return state[0], self.put(int(actions[0]) if t == 0 else 0)


class Tagged(np.float64):
    pass


def tagged(bit):
    number = Tagged(0)
    number.bit = bit
    return number


class Window(list):
    def __iter__(self):
        return iter(self[-1:])


def with_a_row(bit):
    table = np.zeros(2, [("n", "i8")])
    return table, table[bit]


def place_of_the_row(state):
    table, row = state
    table["n"] = 0, 1
    return row["n"]


def popped(bit):
    members = {0, 1, 2}
    if bit:
        members.add(members.pop())
    return members


def twins(bit):
    first, second = (tuple(range(2)) for _ in range(2))
    return first, (first, second)[bit]


NOW = [0]


@functools.lru_cache(maxsize=1)
def remembered(key):
    return NOW[0]


def remember(bit):
    remembered("another")
    NOW[0] = bit
    remembered("bit")
    NOW[0] = 0


def stored_on(holder):
    return lambda bit: setattr(holder, "last_bit", bit), lambda _: holder.last_bit


PLACES = {
    "a record": (with_a_row, place_of_the_row),
    "a set's next pop": (popped, lambda members: members.pop()),
    "a scalar's attribute": (tagged, lambda number: number.bit),
    "a list that hides items": (lambda bit: Window([bit, 0]), lambda window: window[0]),
    "a view's base": (lambda bit: np.array([0, bit], dtype=object)[:1], lambda view: view.base[1]),
    "a dtype": (lambda bit: np.dtype("f8", metadata={"bit": bit}), lambda d: d.metadata["bit"]),
    "an identity": (twins, lambda pair: int(pair[0] is not pair[1])),
    "a cache": (remember, lambda _: remembered("bit")),
    "a library's function": stored_on(statistics.mean),
    "a library's class": stored_on(collections.Counter),
    "a module like logging": stored_on(type("History", (), {"__module__": "logging_utils"})()),
}


def plays(put, get):
    """The sequences of actions that the paths list, before any plain run could correct them."""

    def sequences(stage):
        for leaf in stage.leaves:
            own = tuple(piece.value for piece in leaf.path.output)
            yield from (
                own + rest for rest in (sequences(leaf.following) if leaf.following else [()])
            )

    def task(report):
        try:
            examination = Examination(Remembering(put, get), [np.zeros((2, 2))], 0)
            return set(sequences(examination.tree(SymbolicInput((2, 2), 0, 1)).stages[0]))
        except Untraceable:
            return None

    return isolated(task)


def test_a_state_in_plain_sight_is_followed():
    assert plays(int, int) == {(0, 0), (1, 1)}


@pytest.mark.parametrize("place", PLACES)
def test_a_hidden_state_is_followed_or_refused(place):
    assert plays(*PLACES[place]) in ({(0, 0), (1, 1)}, None)


class EditsThroughACast:
    """`np.float64` of an array of floats is that array."""

    def init(self, n_replicas, n_actions, horizon, rng):
        return np.zeros((n_replicas, n_actions))

    def act(self, totals, t, rng):
        return (totals[:, 0] + rng.laplace(size=len(totals)) > 1.1).astype(int)

    def update(self, totals, t, actions, losses, rng):
        totals = losses + 0
        same = np.float64(totals)
        same += 0.1 * losses
        return totals


def test_a_cast_shares_its_cells(bound):
    assert bound(EditsThroughACast(), LossSequences(2, 2))[0] == pytest.approx(1.1)


class Epoch(NamedTuple):
    leader: int


class Counting(abc.ABC):  # noqa: B024
    """Its classes bring compiled objects that hold nothing, and it sets attributes of its own."""

    def __init__(self, n_actions, rng):
        self.rng, self.epoch, self.seen = rng, Epoch(0), types.SimpleNamespace(rounds=0)

    def choose(self):
        return self.epoch.leader

    def observe(self, losses):
        self.seen.rounds += 1
        self.epoch = Epoch(int(np.argmin(losses + self.rng.laplace(scale=2, size=3))))


@pytest.mark.parametrize(
    ("learner", "most"), [(dtol.RNMFTNL(1.0), 30), (dpaudit.from_object(Counting), 132)]
)
def test_a_plain_state_is_merged(learner, most):
    """Unmerged, they have 81 and 14,348,907 paths."""
    proof = dpaudit.prove(learner, LossSequences(3, 15), 1.0, rng=0)
    assert proof.status == "proved"
    assert proof.paths <= most


class Counting:
    passes = 0

    def count(self):
        self.passes += 1


class CountingBySuper(Counting):
    def run(self, rng):
        while rng.random() < 0.01:
            super().count()


class Tally(Exception):
    passes = 0


def spin(count, rng):
    while rng.random() < 0.01:
        count(0)


def by_super(rng):
    (counting := CountingBySuper()).run(rng)
    return counting.passes


def in_a_class_body(rng):
    class Body:
        passes = 0
        while rng.random() < 0.01:
            passes += 1

    return Body.passes


def by_a_ufunc(rng):
    spin(np.frompyfunc((passes := []).append, 1, 1), rng)
    return len(passes)


def count_in_the_handled(_):
    try:
        raise
    except Tally as tally:
        tally.passes += 1


def by_a_handled_exception(rng):
    try:
        raise Tally
    except Tally as tally:
        spin(count_in_the_handled, rng)
        return tally.passes


@pytest.mark.parametrize("passes", [by_super, in_a_class_body, by_a_ufunc, by_a_handled_exception])
def test_a_loop_does_not_repeat_while_what_it_reaches_unnamed_counts(passes, bound):
    def subject(x, rng):
        return x[0] + rng.laplace() * (passes(rng) != 3)

    value, reason = bound(subject, Vectors(1))
    assert value == math.inf
    assert "without end" in reason


@pytest.mark.parametrize(
    ("restore", "state", "toss"),
    [
        (
            lambda state: np.random.set_state(state),  # noqa: NPY002
            np.random.RandomState(0).get_state(),
            lambda: np.random.binomial(1, 1e-4),  # noqa: NPY002
        ),
        (
            lambda state: random.setstate(state),
            random.Random(0).getstate(),
            lambda: random.choices([0, 1], [1, 1e-4])[0],
        ),
    ],
)
def test_a_loop_does_not_repeat_while_a_restored_generator_counts(restore, state, toss, bound):
    def subject(x, rng):
        restore(state)
        while rng.random() < 0.01:
            if toss():
                return x[0]
        return x[0] + rng.laplace()

    assert bound(subject, Vectors(1))[0] == math.inf


def test_a_loop_repeats_though_the_caller_is_handling_an_exception(bound):
    def subject(x, rng):
        spin(int, rng)
        return x[0] + rng.laplace()

    try:
        raise Tally
    except Tally:
        assert bound(subject, Vectors(1))[0] == pytest.approx(1)


def unaligned(array, bit):
    array.setflags(align=not bit)
    return array


@pytest.mark.parametrize(
    "state",
    [
        lambda bit: np.str_("a" + "\0" * bit),
        lambda bit: np.bytes_(b"a" + b"\0" * bit),
        lambda bit: np.array([[0, 1], [2, 3]], order="CF"[bit]).ravel("K"),
        lambda bit: types.FunctionType(spin.__code__, {"BIT": bit}),
        lambda bit: frozenset([{1, 2}, dict.fromkeys(range(99)).keys() & {1, 2}][bit]),
        lambda bit: TracedArray(np.array([[math.nan, -math.nan][bit]], dtype=object)),
        lambda bit: np.zeros(2, [np.int32, np.uint32][bit]).view(np.float32),
        lambda bit: unaligned(np.zeros(2), bit),
    ],
)
def test_what_prints_alike_has_no_one_fingerprint(state):
    one, other = (fingerprint(state(bit), Surroundings(spin), id) for bit in (0, 1))
    assert one is None or one != other


def test_numpys_error_mode_is_part_of_a_state():
    with np.errstate(under="warn"):
        warning = fingerprint(0, Surroundings(spin), id)
    assert warning != fingerprint(0, Surroundings(spin), id)
