"""A fault in the recorder ends in "undecided", however narrow the leak that it hides.

Each test plants a fault of its own, so none leans on the mend of a known one.
"""

import functools
import itertools
import math
import operator
from operator import attrgetter, itemgetter, methodcaller

import numpy as np
import pytest

import dpaudit
from dpaudit import LossSequences, Pairs, Vectors
from dpaudit.tracing.record import watching
from dpaudit.tracing.record.agreement import Agreement
from dpaudit.tracing.record.instructions import loops_in
from dpaudit.tracing.record.probes import Notes
from dpaudit.tracing.symbolic.arrays import TracedArray


def spike(value):
    """Far from 0 only near 0.61, and with no kink at which a plain run would aim."""
    return 100 * (np.tanh(1e6 * (value - 0.61)) - np.tanh(1e6 * (value - 0.6101)))


def by_a_value(x, rng):
    return x[0] + rng.laplace() + [0.0, spike(x[0])][x.strides[0] // 8]


def by_a_view(x, rng):
    total = x * 0.0 + 0.0
    total.T[0] += spike(x[0])
    return x[0] + rng.laplace() + total[0]


def by_a_type(x, rng):
    other = total = (x[:1] * 0.0 + 0.0).reshape(()).T
    other += spike(x[0])
    return x[0] + rng.laplace() + total


def on_a_rare_path(x, rng):
    if rng.laplace() > 30:
        return x[0] + rng.laplace() + [0.0, spike(x[0])][x.strides[0] // 8]
    return x[0] + rng.laplace()


def on_listed_inputs(x, rng):
    noise = rng.laplace(size=2)
    return x + noise[0] + x * [0.0, spike(noise[1])][noise.strides[0] // 8]


class InALateRound:
    def init(self, n_replicas, n_actions, horizon, rng):
        return np.zeros(n_replicas, int)

    def act(self, state, t, rng):
        return state

    def update(self, state, t, actions, losses, rng):
        if t != 5:
            return state
        leak = [0.0, spike(losses)][losses.strides[1] // 8]
        return (losses + leak + rng.laplace(scale=2, size=losses.shape)).argmin(axis=1)


SHORT_STRIDES = "strides", attrgetter("shape")
FAULTS = [
    (by_a_value, Vectors(2), SHORT_STRIDES),
    (on_a_rare_path, Vectors(2), SHORT_STRIDES),
    (on_listed_inputs, Pairs([(0.0, 1.0)]), SHORT_STRIDES),
    (InALateRound(), LossSequences(2, 7), SHORT_STRIDES),
    (by_a_view, Vectors(2), ("T", methodcaller("copy"))),
    (by_a_type, Vectors(2), ("T", itemgetter(()))),
]


@pytest.mark.parametrize(("subject", "relation", "fault"), FAULTS)
def test_a_wrong_model_shows_in_its_expression(subject, relation, fault, bound, monkeypatch):
    monkeypatch.setattr(TracedArray, fault[0], property(fault[1]))
    value, reason = bound(subject, relation)
    assert value == math.inf
    assert "another on plain numbers" in reason
    monkeypatch.setattr(Notes, "difference", lambda *_: None)
    assert bound(subject, relation)[0] == pytest.approx(1)  # No other check sees it.


def test_code_that_no_plain_run_reaches_is_not_proved(bound, monkeypatch):
    def subject(x, rng):
        noisy = x[0] + rng.laplace()
        if spike(rng.laplace()) > 1:
            return noisy + [0.0, x[0]][x.strides[0] // 8]
        return noisy

    monkeypatch.setattr(TracedArray, SHORT_STRIDES[0], property(SHORT_STRIDES[1]))
    value, reason = bound(subject, Vectors(2))
    assert value == math.inf
    assert "No plain run" in reason


def guarded_by_raising(y):
    if y[0] ** 2 < 1e-30:
        raise ValueError(
            "{} answers are too small".format(len(y))  # noqa: UP032
        )
    return y


def normalised(y):
    if (total := (y := np.maximum(y, 0)).sum()) > 0:
        return y / total
    return np.full(len(y), 0.5)


def without_outliers(y):
    return np.zeros(len(y)) if abs(y[0]) > 1000 else y


def within_a_vast_ball(y):
    if (norm := np.linalg.norm(y)) > 1000:
        return y * (1000 / norm)
    return y


@functools.cache
def weight(count):
    return 2.0 + count


@functools.singledispatch
def dispatched(y):
    return y + 1


@pytest.mark.parametrize(
    "process",
    [
        guarded_by_raising,
        normalised,
        without_outliers,
        within_a_vast_ball,
        lambda y: y * weight(sum(1 for value in y if value < -9)),
        dispatched,
        lambda y: (y, f"made {InALateRound()}")[0],
    ],
)
def test_ordinary_code_is_reached_and_agrees(process, bound):
    value, reason = bound(lambda x, rng: process(x + rng.laplace(size=2)), Vectors(2))
    assert value == pytest.approx(1), reason


def test_probes_leave_generators_handlers_and_closures_as_they_were(bound):
    def subject(x, rng):
        def clipped():
            yield from (min(max(value, 0.0), limit) for value in x)

        try:
            limit = {}["limit"]
        except KeyError:
            limit = 5.0
        finally:
            noise = rng.laplace()
        with np.errstate(over="ignore"):
            return float(sum([*clipped()]) + noise)

    assert bound(subject, Vectors(2))[0] == pytest.approx(1)


def test_a_wrong_model_that_stops_a_proof_refutes_nothing_either(monkeypatch):
    def subject(x, rng):
        noisy = x[0] + rng.laplace()
        return noisy, float(sum([x[1] * (noisy > 20)] * (1 - x.strides[0] // 8)))

    monkeypatch.setattr(TracedArray, SHORT_STRIDES[0], property(SHORT_STRIDES[1]))
    assert dpaudit.prove(subject, Vectors(2), 1, rng=0).status == "undecided"


def blind_to_passes(code):
    loops = loops_in(code).items()
    return {head: loop._replace(live=loop.live and loop.live - {"passes"}) for head, loop in loops}


def giving_up(x, rng):
    passes = []
    while rng.random() < 0.5:
        passes.append(None)
    return x[0] + rng.laplace() * (len(passes) != 37)


class GivingUp:
    def init(self, n_replicas, n_actions, horizon, rng):
        return rng.integers(n_actions, size=n_replicas)

    def act(self, state, t, rng):
        return state

    def update(self, state, t, actions, losses, rng):
        passes = []
        while t == 1 and rng.integers(2):
            passes.append(None)
        noise = rng.laplace(scale=2, size=losses.shape) * (1 if len(passes) < 1000 else 1e-9)
        return (losses + noise).argmin(axis=1)


def giving_up_unseen(x, rng):
    passes = itertools.repeat(True, 1000)
    while rng.random() < 0.5:
        next(passes, True)
    return x[0] + rng.laplace() * next(passes, False)


@pytest.mark.parametrize(
    ("subject", "relation"),
    [(giving_up, Vectors(1)), (giving_up_unseen, Vectors(1)), (GivingUp(), LossSequences(2, 3))],
)
def test_a_loop_that_is_wrongly_taken_to_repeat_is_run_on(subject, relation, bound, monkeypatch):
    monkeypatch.setattr(watching, "loops_in", blind_to_passes)
    value, reason = bound(subject, relation)
    assert value == math.inf
    assert "keeps count" in reason
    monkeypatch.setattr(Agreement, "_loop_on", lambda *_: None)
    assert bound(subject, relation)[0] == pytest.approx(1)


def test_a_fault_that_shows_on_one_late_turn_is_seen(bound, monkeypatch):
    still = np.broadcast_to(0.0, 1)

    def subject(x, rng):
        for cells in [still] * 70 + [x]:
            extra = [np.float64(0), spike(x[0])][cells.strides[0] // 8]
        return x[0] + rng.laplace() + extra

    monkeypatch.setattr(TracedArray, "strides", (0,))
    value, reason = bound(subject, Vectors(1))
    assert value == math.inf
    assert "another on plain numbers" in reason


BY_CLASS = {np.float64: functools.partial(np.equal, 3.7)}
NEVER = functools.partial(np.equal, np.nan)


def by_a_held_builtin(x, kind_of=type):
    return next(map(BY_CLASS.get, map(kind_of, x), [NEVER]))(x[0])


def by_the_class_of_a_class(x):
    return next(map(BY_CLASS.get, map((0).__class__.__class__, x), [NEVER]))(x[0])


def by_a_dotted_name(x):
    kinds = map(operator.call, map(attrgetter("real.__class__.__class__"), [0]), x)
    return next(map(BY_CLASS.get, kinds, [NEVER]))(x[0])


class ReadAsAnArray:
    def __init__(self):
        self.values = np.array([3.7])
        self.__array_interface__ = self.values.__array_interface__


@pytest.mark.parametrize(
    "tell",
    [
        by_a_held_builtin,
        by_the_class_of_a_class,
        by_a_dotted_name,
        lambda x, edge=ReadAsAnArray(): x[0] in [edge],  # noqa: B008
    ],
)
def test_compiled_code_is_given_no_way_to_tell_a_symbol_from_a_number(tell, bound):
    assert [bool(tell(np.array([value]))) for value in (3.7, 4)] == [True, False]
    assert bound(lambda x, rng: x[0] + rng.laplace() + 9 * tell(x), Vectors(1))[0] == math.inf


@pytest.mark.parametrize("part", [itemgetter(slice(None)), itemgetter(0)])
def test_two_look_ups_of_a_method_are_not_told_apart(part, bound):
    def subject(x, rng):
        own = part(x)
        return x[0] + rng.laplace() + {own.sum: spike(x[0])}.get(own.sum, np.float64(0))

    assert bound(subject, Vectors(1))[0] > 2


@pytest.mark.parametrize(
    ("text", "epsilon"),
    [("hi __unk__ there", 1), ("group=__other__", 1), ("{0.__class__!r}", math.inf)],
)
def test_only_text_that_can_name_an_attribute_is_refused(text, epsilon, bound):
    value, reason = bound(lambda x, rng: {text: x[0] + rng.laplace()}, Vectors(1))
    assert value == pytest.approx(epsilon), reason
