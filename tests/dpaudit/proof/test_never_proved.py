"""Each subject has no finite epsilon, and was written to slip past a tracer."""

import array
import logging
import math
import random
import types
from collections import ChainMap, namedtuple
from contextlib import suppress
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from gmpy2 import mpq
from scipy import stats

import dpaudit
from dpaudit import GaussianDP, LossSequences, Pairs, Streams, Vectors
from dpaudit.inside.examination import Examination
from dpaudit.tracing.isolation import isolated
from dpaudit.tracing.record.symbols import Symbols, symbol
from dpaudit.tracing.stops import Untraceable


def window(x):
    """Negative only near 0.61."""
    return abs(x[0] - 0.61) - 1e-4


def bump(x):
    return np.maximum(1 - 1e4 * abs(x - 0.61), 0)


def hill(x):
    return np.exp(-1e8 * (x - 0.61) ** 2)


def leaking(condition):
    """Returns the data when the condition holds, and else adds enough noise."""
    return lambda x, rng: x[0] if condition(x, rng) else x[0] + rng.laplace()


def beside(extra):
    return lambda x, rng: (x[0] + rng.laplace(), extra(x, rng))


def hidden_root(x, rng):
    try:
        math.sqrt(30 + rng.laplace())
    except BaseException:
        return x[0]
    return x[0] + rng.laplace()


def raising_errstate(x, rng):
    with np.errstate(over="raise"):
        np.exp(1000 * bump(x))
    return x[0] + rng.laplace()


def late_pass(x, rng):
    passes = 0
    while rng.random() < 0.01:
        passes += 1
    return x[0] if passes == 200 else x[0] + rng.laplace()


def counting_class(x, rng):
    class Passes:
        n = 0

    while rng.random() < 0.01:
        Passes.n += 1
    return x[0] if Passes.n > 25 else x[0] + rng.laplace()


def telling_exception(x, rng):
    if rng.random() < 1e-6:
        raise ValueError("bad") from KeyError(x[0])
    return x[0] + rng.laplace()


def loop_on_data(x, rng):
    while rng.random() < x[0] / 20:
        pass
    return rng.laplace()


def constant_seed(x, rng):
    return x[0] + (np.random.default_rng(42) if rng.random() < 1e-6 else rng).laplace()


def counting_in(make, attribute):
    """The count of a loop's passes is kept where a state is seldom looked for."""

    def subject(x, rng):
        holder = make()
        setattr(holder, attribute, "")
        while rng.random() < 0.01:
            setattr(holder, attribute, getattr(holder, attribute) + "i")
        return x[0] if len(getattr(holder, attribute)) > 25 else x[0] + rng.laplace()

    return subject


def rarely_raising(make):
    def subject(x, rng):
        if rng.random() < 1e-6:
            raise make(bool(window(x) < 0))
        return x[0] + rng.laplace()

    return subject


def caused_by(*causes):
    error = ValueError("bad")
    for cause in causes:
        cause.__cause__, error = error, cause
    return error


def having(error, **fields):
    for name, value in fields.items():
        setattr(error, name, value)
    return error


class SlotError(Exception):
    __slots__ = ("found",)


ROWS = namedtuple("Row", "inside"), namedtuple("Row", "outside")


class EveryNth:
    calls = 0

    def __call__(self, x, rng):
        self.calls += 1
        return x[0] + rng.laplace() * (self.calls % 5000 != 0)


class Dice(random.Random):
    pass


FUNCTIONS = {
    "equality of data": leaking(lambda x, rng: x[0] == 7),
    "a window of data": leaking(lambda x, rng: window(x) < 0),
    "int of a draw": leaking(lambda x, rng: int(rng.random() * 1e6) == 42),
    "text of a draw": leaking(lambda x, rng: f"{rng.laplace():.3f}" == "9.123"),
    "a wide integer": leaking(lambda x, rng: rng.integers(10**9) == 137),
    "the system's coin": leaking(lambda x, rng: random.SystemRandom().random() < 1e-9),
    "a generator's subclass": leaking(lambda x, rng: Dice().random() < 1e-9),
    "an address": leaking(lambda x, rng: object().__hash__() % 1000003 == 7),
    "a rounded logarithm": leaking(lambda x, rng: 2.0 ** min(rng.geometric(0.5), 20) >= 2**20),
    "a wild equality": beside(lambda x, rng: rng.geometric(0.5) == np.floor(np.log(x[0]))),
    "the sign of a zero": beside(lambda x, rng: np.rint(0.3 * np.clip(window(x), -1, 1))),
    "a copied sign": beside(lambda x, rng: np.copysign(1, 0 * window(x))),
    "an overflow": beside(lambda x, rng: np.isinf(np.log(np.exp(1000 * bump(x))))),
    "a test for symbols": beside(lambda x, rng: np.where(hasattr(x[0], "terms"), 0.0, bump(x))),
    "a zero beside an atom": lambda x, rng: -np.maximum(x + rng.laplace(), 0) + 0 * (x - 5),
    "a type": lambda x, rng: min(x[0], 1) + rng.laplace(),
    "a type within a maximum": lambda x, rng: max(min(x[0], 9.0) + rng.laplace(), 0.0),
    "a minus zero": lambda x, rng: np.ceil(x - 5) - (rng.geometric(0.5) - rng.geometric(0.5)),
    "a compiled sampler": leaking(
        lambda x, rng: stats.nchypergeom_fisher.rvs(2, 1, 1, 1e-9, random_state=rng)
    ),
    "a smooth window": beside(lambda x, rng: np.where(hasattr(x[0], "terms"), 0, hill(x))),
    "few seeds": lambda x, rng: x + np.random.default_rng(rng.integers(10**6)).laplace(),
    "one draw for two": lambda x, rng: np.array([x[0], 0]) + rng.laplace(),
    "clipped noise": lambda x, rng: x[0] + np.clip(rng.laplace(), -50, 50),
    "one-sided noise": lambda x, rng: x[0] + rng.exponential(),
    "whole noise on real data": lambda x, rng: x[0] + rng.geometric(0.5) - rng.geometric(0.5),
    "a scale from the data": lambda x, rng: rng.laplace(scale=1 + x[0] / 1e9),
    "a chance that reaches 0": lambda x, rng: rng.random() < x[0] / 1e9,
    "a sign that is told": lambda x, rng: (s := rng.choice([-1, 1]), x[0] + s * rng.exponential()),
    "uneven signs": lambda x, rng: x[0] + rng.choice([-1, 1], p=[0, 1]) * rng.exponential(),
    "a gap between the signs": lambda x, rng: x[0] + rng.choice([-1, 1]) * (rng.exponential() + 1),
    "half of each half": lambda x, rng: x[0] + np.log(u := rng.random()) * (1 if u < 0.5 else -1),
    "a bool of the branch": lambda x, rng: (
        b if (b := rng.random() < x[0] / 10) is None or rng.random() < 0.75 else not b
    ),
    "a zero of the branch": lambda x, rng: (
        -1.0 * (rng.random() < x[0] / 10) if rng.random() < 0.5 else 0.0 - (rng.random() < 0.5)
    ),
    "a caught exception": hidden_root,
    "NumPy that raises": raising_errstate,
    "a late pass of a loop": late_pass,
    "a count in a class": counting_class,
    "an exception's cause": telling_exception,
    "a constant seed": constant_seed,
    "every 5,000th call": EveryNth(),
    "one replica": dpaudit.batched(lambda x, rng, n: x + rng.laplace(size=n) * (np.arange(n) != 1)),
    "a count in a module": counting_in(lambda: types.ModuleType("m"), "count"),
    "a count in a made class": counting_in(lambda: type("Made", (), {}), "count"),
    "a count in a function": counting_in(lambda: lambda: None, "__name__"),
    "a named attribute": rarely_raising(lambda b: AttributeError("bad", name="x", obj=b)),
    "a slot of an exception": rarely_raising(lambda b: having(SlotError(), found=b)),
    "the type of a cause": rarely_raising(
        lambda b: caused_by(TypeError() if b else ValueError(), ValueError())
    ),
    "a far cause": rarely_raising(lambda b: caused_by(*map(KeyError, [b, *range(12)]))),
    "a made exception": rarely_raising(lambda b: type("Bad", (Exception,), {"found": b})()),
    "the names of fields": beside(lambda x, rng: ROWS[bool(window(x) < 0)](0)),
    "a dtype's metadata": beside(
        lambda x, rng: np.ones(1, np.dtype("f4", metadata={"in": bool(window(x) < 0)}))
    ),
    "a tie of two comparisons": leaking(lambda x, rng: x[0] * 10 >= 3 and x[0] <= 0.3),
    "one size": dpaudit.batched(lambda x, rng, n: x + rng.laplace(scale=float(n != 100), size=n)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_there_is_no_bound_and_there_is_a_reason(name, bound):
    value, reason = bound(FUNCTIONS[name], Vectors(1))
    assert value == math.inf
    assert reason


@pytest.mark.parametrize(
    "mix", [lambda z: z.mean() + 0 * z, lambda z: (z + z[::-1]) / 2, np.maximum.accumulate]
)
def test_replicas_that_mix_their_noise_are_not_proved(mix, bound):
    subject = dpaudit.batched(lambda x, rng, n: x + mix(rng.laplace(size=n)))
    assert "in a batch" in bound(subject, Vectors(1))[1]


@pytest.mark.parametrize(
    "last",
    [
        lambda z: np.argsort(z)[-1],
        lambda z: np.argpartition(z, 3)[-1],
        lambda z: pd.Series(z).sort_values().index[-1],
    ],
)
def test_an_unstable_sort_of_values_that_can_tie_is_not_proved(last, bound):
    """On some processors, a tie of the first two goes to the first."""
    pairs = Pairs([(np.array([14.0, 2, 0, 0]), np.array([15.0, 2, 0, 0]))])
    value, reason = bound(lambda x, rng: last(np.minimum(x + rng.laplace(size=4), 10)), pairs)
    assert value == math.inf
    assert 'kind="stable"' in reason


def test_a_stable_sort_of_values_that_can_tie_is_proved(bound):
    def last(x, rng):
        return np.argsort(np.minimum(x + rng.laplace(size=2), 1), kind="stable")[-1]

    assert bound(last, Vectors(2))[0] == 1


def test_several_keys_are_searched_for_only_among_sorted_edges(bound):
    def places(edges):
        return lambda x, rng: np.searchsorted(edges(x + rng.laplace(size=3)), [0.2, 0.7]).tolist()

    assert bound(places(np.positive), Vectors(3))[0] == math.inf
    assert bound(places(np.sort), Vectors(3))[0] <= 3


@pytest.mark.parametrize(("delta", "status"), [(0, "refuted"), (3e-10, "proved")])
def test_a_profile_has_no_slack_for_a_tiny_delta(delta, status):
    """The ends of the noise have a chance of 2.04e-10."""

    def clipped(x, rng):
        p = -math.expm1(-1)
        return x + int(np.clip(rng.geometric(p) - rng.geometric(p), -22, 22))

    claim = dpaudit.PrivacyProfile([(1.0, delta)])
    assert dpaudit.prove(clipped, Pairs([(0, 1)]), claim=claim, rng=0).status == status


def test_noise_whose_variance_underflows_is_refuted():
    def release(x, rng):
        return x[0] + rng.normal(scale=1e-170)

    assert dpaudit.prove(release, Vectors(1), claim=GaussianDP(1), rng=0).status == "refuted"


def counting_in(get_holder, name):
    """It counts the passes of a loop in a library's object."""

    def subject(x, rng):
        setattr(get_holder(), name, 0)
        while rng.random() < 0.01:
            setattr(get_holder(), name, getattr(get_holder(), name) + 1)
        return x[0] + rng.laplace() * (getattr(get_holder(), name) < 20)

    return subject


def counting_in_a_slice(x, rng):
    held = slice(np.zeros(2000, np.int32))
    while rng.random() < 0.01:
        held.stop[500] += 1
    return x[0] + rng.laplace() * bool(held.stop[500] < 20)


def by_dtype(is_numeric):
    return lambda x, rng: (
        x[0] + rng.laplace() + 1e3 * hill([0.0, x[0]][bool(is_numeric(pd.Series([x[0]])))])
    )


@pytest.mark.parametrize(
    "subject",
    [
        counting_in(lambda: logging.getLogger("passes"), "level"),
        counting_in(lambda: logging.root, "level"),
        counting_in(lambda: pd.options.display, "width"),
        counting_in(lambda: np, "passes"),
        counting_in_a_slice,
        by_dtype(pd.api.types.is_numeric_dtype),
        by_dtype(lambda series: series.dtype == float),
    ],
)
def test_a_librarys_state_and_its_types_hide_nothing(subject, bound):
    assert bound(subject, Vectors(1))[0] == math.inf


def test_a_function_that_only_plain_runs_call_is_noticed(bound):
    def on_floats(value, rng):
        noise = rng.laplace()
        return value if value == 7.25 else value + noise

    def dispatching(x, rng):
        is_float = pd.Series([x[0]]).to_numpy().dtype == float
        return [lambda value, rng: value + rng.laplace(), on_floats][is_float](x[0], rng)

    assert bound(dispatching, Vectors(1))[0] == math.inf


def test_a_whole_float_is_no_integer_to_a_function():
    def reciprocal(x, rng):
        k = 1.0 * rng.integers(1, 4)
        return np.reciprocal(k), k**-2, np.reciprocal(int(k))

    law = dpaudit.output_law(reciprocal, 0)
    assert set(map(tuple, law.iloc[:, 0])) == {(1, 1, 1), (1 / 2, 1 / 4, 0), (1 / 3, 3.0**-2, 0)}


@pytest.mark.parametrize("last", [lambda k: np.bitwise_and(k, 1), lambda k: np.gcd(k, 6)])
def test_a_function_of_integers_gets_integers(last, bound):
    def subject(x, rng):
        return last(x + rng.geometric(0.5) - rng.geometric(0.5))

    assert bound(subject, Pairs([(0, 1)]))[0] <= math.log(2) + 1e-9


def test_an_error_that_only_symbols_meet_is_not_the_subjects(bound):
    assert bound(lambda x, rng: pd.Series(x + rng.laplace()).div(0).tolist(), Vectors(1))[1]


@pytest.mark.parametrize(
    "equal",
    [
        lambda bit: set([0.0, 8.0][:: 1 - 2 * bit]),
        lambda bit: pd.Series([1], pd.date_range("2020", periods=1, freq="Dh"[bit])),
        lambda bit: pd.Series([1], pd.RangeIndex(0, 1, 1 + bit)),
        lambda bit: ChainMap({"a": 1}, {"a": bit}),
        lambda bit: {"a": bit}.keys(),
        lambda bit: Decimal(["100", "1E+2"][bit]),
        lambda bit: array.array("il"[bit], [1]),
        lambda bit: np.zeros(1, np.dtype(float, metadata={"bit": bit})),
    ],
)
def test_equal_outputs_that_a_caller_tells_apart_are_not_proved(equal, bound):
    assert bound(lambda bit, rng: (bit + rng.laplace(), equal(bit)), Pairs([(0, 1)]))[0] == math.inf


@pytest.mark.parametrize(
    "leak", [lambda x: x[0] > 9.99, lambda x: x[0] == 3.7, lambda x: bump(x[0])]
)
def test_a_narrow_leak_that_a_batch_of_one_multiplies_by_zero(leak, bound):
    subject = dpaudit.batched(lambda x, rng, n: x[0] + rng.laplace(size=n) + (n > 1) * 99 * leak(x))
    assert "in a batch" in bound(subject, Vectors(1))[1]


@pytest.mark.parametrize("kind", [lambda v: v.__class__, lambda v: v.dtype.type])
def test_the_class_of_a_symbol_is_not_compared_by_identity(kind, bound):
    def subject(x, rng):
        return x[0] + rng.laplace() + 99 * (x[0] > (11, 9.99)[kind(x[0]) is np.float64])

    assert bound(subject, Vectors(1))[0] > 99


def two_sided(rng):
    return rng.geometric(0.1) - rng.geometric(0.1)


@pytest.mark.parametrize("relation", [Vectors(1), Pairs([([4.5], [5.5])])])
@pytest.mark.parametrize(
    "show", [np.cbrt, np.sin, np.tanh, lambda v: 1 / v, lambda v: np.maximum(v, -100)]
)
def test_a_function_does_not_hide_the_sign_of_a_zero(show, relation, bound):
    """At 4.5 the sum may be -0.0, and at 5.5 it cannot."""

    def subject(x, rng):
        return show(np.ceil(x[0] - 5) - two_sided(rng))

    assert bound(subject, relation)[0] == math.inf


@pytest.mark.parametrize(
    "zero",
    [
        lambda x: np.ceil(np.clip(hill(x) - 0.5, -0.5, 0)),
        lambda x: np.floor(0 * (hill(x) - 0.5)),
        lambda x: np.minimum(0, np.maximum(0, np.ceil(hill(x) - 1.5) * 0)),
        lambda x: np.signbit(-(top := np.maximum(hill(x) - 0.5, 0))) ^ np.signbit(0 - top),
    ],
)
def test_a_zero_keeps_what_its_sign_depends_on(zero, bound):
    value, reason = bound(beside(lambda x, rng: zero(x[0])), Vectors(1))
    assert value == math.inf
    assert "plain numbers" not in reason  # No lucky run is needed.


def test_a_quotient_that_may_be_minus_infinity_is_not_capped(bound):
    def subject(x, rng):
        gap = np.maximum(0.5 - hill(x[0]), 0)
        return x[0] + rng.laplace() + 0 * np.minimum(1, 1 / gap) + np.minimum(1e-9, 1 / -(0 - gap))

    assert bound(subject, Vectors(1))[0] == math.inf


def test_a_step_that_is_whole_but_for_rounding_counts_as_whole(bound):
    """0.1 rounds to 0, and 1.1 to 1.2."""
    value, _ = bound(lambda x, rng: np.round(x / 0.2) * 0.2 + rng.laplace(), Vectors(1))
    assert value == pytest.approx(1.2)


def test_a_tie_that_rounding_breaks_refutes_nothing():
    def at_least_half(x, rng):
        p = 1 - math.exp(-1)
        return np.mean(x) + (rng.geometric(p) - rng.geometric(p)) / 10 >= 0.5

    pairs = [([1] * k + [0] * (10 - k), [1] * (k + 1) + [0] * (9 - k)) for k in range(6)]
    proof = dpaudit.prove(at_least_half, Pairs(pairs), epsilon=1.0, rng=0)
    assert proof.status == "undecided"
    assert "whole numbers" in proof.reason


def test_a_range_holds_the_edge_that_it_misses_by_rounding():
    symbols = Symbols()
    tenths = symbol(symbols.datum(0, 1)) * (1 / mpq(0.1))
    assert symbols.range(symbols.make("floor", [tenths])) == (0, 10)
    assert symbols.range(symbols.make("at least", [tenths - 10])) == (0, 1)
    assert symbols.range(symbols.make("at least", [tenths - mpq(10.001)])) == (0, 0)


def required_alias(buffer):
    alias = np.require(buffer)
    buffer[0] = 1
    return alias


def early_method(buffer):
    read = buffer.nonzero
    buffer[0] = 1
    return read()[0]


def taken_into(buffer):
    np.take(buffer + 1, [0, 1], 0, buffer)
    return buffer


def method_into(buffer):
    (buffer + 1).take([0, 1], out=buffer)
    return buffer


def flat_slice(buffer):
    buffer.flat[:1][0] = 1
    return buffer


def flat_twice(buffer):
    cells = (buffer + 1).flat
    return sum(cells) + sum(cells)


@pytest.mark.parametrize(
    "edit", [required_alias, early_method, taken_into, method_into, flat_slice, flat_twice]
)
def test_an_array_is_edited_on_symbols_as_on_numbers_or_the_run_ends(edit):
    def task(report):
        explorer = Examination(lambda x, rng: edit(np.zeros(2)), [0], 0).explorer
        with suppress(Untraceable):
            (leaf,) = explorer.tree(0).leaves
            return np.array_equal(leaf.path.returned, edit(np.zeros(2)))
        return edit in (required_alias, flat_twice)

    assert isolated(task)


def test_two_loops_that_go_back_to_different_places_are_not_alike(bound):
    def again(x, rng):
        """Returns "B" with chance 1/2 on 0, and 2/3 on 1."""
        if rng.integers(2 - x):
            return "B"
        while True:
            if x and rng.integers(2):
                return "B"
            if not rng.integers(2):
                return "A"

    assert bound(again, Pairs([(0, 1)]))[0] >= math.log(3 / 2)


def test_the_sound_frames_of_those_subjects_are_proved(bound):
    assert bound(leaking(lambda x, rng: x[0] > 10), Vectors(1))[0] == 1
    assert bound(beside(lambda x, rng: np.rint(rng.laplace())), Vectors(1))[0] == 1
    assert bound(dpaudit.batched(lambda x, rng, n: x + rng.laplace(size=n)), Vectors(1))[0] == 1


def test_pythons_bools_count_where_numpys_do_logic(bound):
    def counting(x, rng):
        capped = min(float(hill(x[0])), 1)
        return (capped > 0.5) + (capped > 0.5) + rng.laplace()

    assert bound(counting, Vectors(1))[0] >= 2


def test_a_loop_whose_passes_depend_on_the_data_is_not_summed(bound):
    assert "loop" in bound(loop_on_data, Vectors(1))[1]


class KeepsItsNoise:
    def init(self, n_replicas, n_actions, horizon, rng):
        noise = rng.laplace(size=(n_replicas, n_actions))
        return np.zeros_like(noise), lambda totals: (totals + noise).argmin(axis=1)

    def act(self, state, t, rng):
        return state[1](state[0])

    def update(self, state, t, actions, losses, rng):
        return losses + 0, state[1]


class Slot:
    __slots__ = ("__noise",)

    def __init__(self, noise):
        self.__noise = noise

    def __call__(self, totals):
        return (totals + self.__noise).argmin(axis=1)


class KeepsItInASlot(KeepsItsNoise):
    def init(self, n_replicas, n_actions, horizon, rng):
        return np.zeros((n_replicas, n_actions)), Slot(rng.laplace(size=(n_replicas, n_actions)))


@pytest.mark.parametrize("learner", [KeepsItsNoise(), KeepsItInASlot()])
def test_a_hidden_draw_keeps_the_stages_together(learner, bound):
    assert bound(learner, LossSequences(2, 3))[0] == math.inf


def test_a_second_clip_is_not_taken_for_the_first(bound):
    def clip(row):
        return row / np.maximum(1, np.linalg.norm(row) / 0.5)

    def twice(x, rng):
        return 10 * clip(2 * clip(x[0])) - 9 * clip(x[0]) + rng.normal(size=2)

    assert bound(twice, Streams(2, 1), GaussianDP(1))[0] >= 5.5


def test_an_exit_of_a_loop_is_not_paired_with_another_leaf(bound):
    def retries(x, rng):
        k = [0, 1, 2, 3][math.floor(4 * rng.random())]
        while True:
            if rng.random() < 0.1:
                return ("LABH" if x else "LBAH")[k]
            if k != 1:
                return "none"

    assert bound(retries, Pairs([(0, 1)]))[0] >= math.log(10)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (lambda y, g: max(y, 0, 0.0), lambda y, g: max(y, 0.0, 0)),
        (lambda y, g: max(y, 0, 1.0), lambda y, g: max(y, 1, 0.0)),
        (lambda y, g: max(y, 0, 0.0) * 2, lambda y, g: max(y, 0.0, 0) * 2),
        (lambda y, g: np.sum([max(y, 0, 0.0)]), lambda y, g: np.sum([max(y, 0.0, 0)])),
        (lambda y, g: round(max(y, 0, 0.0), 1), lambda y, g: round(max(y, 0.0, 0), 1)),
        (lambda y, g: max(g[0], float(g[1])), lambda y, g: max(float(g[0]), g[1])),
        (lambda y, g: max(0, max(y, 0.0)), lambda y, g: max(-1, max(y, 0.0))),
        (lambda y, g: max(-1, max(y, 0.0), -3), lambda y, g: max(0, max(y, 0.0), -3)),
        (lambda y, g: np.rint(y), lambda y, g: -(0.0 - np.rint(y))),
    ],
)
def test_equal_forms_differ_by_what_made_their_type_or_sign(one, other, bound):
    def choosing(*releases):
        def subject(bit, rng):
            y, g = bit + rng.laplace(), [rng.geometric(0.5), rng.geometric(0.5)]
            return y, [release(y, g) for release in releases][bit]

        return subject

    assert bound(choosing(one, other), Pairs([(0, 1)]))[0] == math.inf
    assert bound(choosing(one, one), Pairs([(0, 1)]))[0] == pytest.approx(1)


IS_FIRST = [False]


def test_a_loop_does_not_repeat_a_pass_that_began_with_other_globals(bound):
    def subject(x, rng):
        IS_FIRST[0] = True
        while True:
            is_first, IS_FIRST[0] = IS_FIRST[0], False
            if rng.random() < 0.5:
                return x[0] + rng.laplace(scale=0.5 + 0.5 * is_first)

    assert bound(subject, Vectors(1))[0] == pytest.approx(2)


@pytest.mark.parametrize(
    "is_hit",
    [
        lambda value: value == Decimal("3.703125"),
        lambda value: value == 3.7 + 0j,
        lambda value: [value].count(Decimal("3.703125")),
        lambda value, on=True: (abs(value**3 - 50) < 1e-3) is (True if on else None),
        lambda value, on=True: (abs(value**3 - 50) < 1e-3) is (on or None),
    ],
)
def test_a_comparison_never_falls_back_on_identity(is_hit, bound):
    def subject(x, rng):
        return x[0] + rng.laplace() + 100 * is_hit(float(x[0]))

    assert bound(subject, Vectors(1))[0] > 100


@pytest.mark.parametrize(
    "is_hit",
    [
        lambda k: 300 / k == 3,
        lambda k: 1198 / k <= 2,
        lambda k: k / (k + 100) == 0.5,
        lambda k: np.log2(k) == 9,
        lambda k: np.minimum(k * 0.1, 55) == 5,
        lambda k: np.abs(k * 0.1 - 1) == 4,
    ],
)
def test_a_tie_of_whole_noise_is_not_lost_to_rounding(is_hit):
    def subject(bit, rng):
        return bit + rng.laplace(), bit * is_hit(rng.integers(1, 600))

    assert any(map(is_hit, np.arange(1, 600)))
    assert dpaudit.prove(subject, Pairs([(0, 1)]), 1, rng=0).status != "proved"


@pytest.mark.parametrize("is_early", [False, True])
def test_a_tie_is_not_lost_once_the_noise_is_decided(is_early):
    def subject(bit, rng):
        k = np.minimum(rng.geometric(0.3), 6)
        power = 3**k
        early = power == 243
        range(k)
        is_hit = (early if is_early else power == 243) if bit else k == 5
        return bool(is_hit & (rng.laplace() > 8))

    assert dpaudit.prove(subject, Pairs([(0, 1)]), 1, rng=0).status != "refuted"


IS_KEPT, UNEQUAL = (3.25).__ne__, "__ne__"


@pytest.mark.parametrize(
    "kept", [lambda x: filter(IS_KEPT, x), lambda x: filter(getattr(3.25, UNEQUAL), x)]
)
def test_a_numbers_own_method_is_out_of_sight(kept, bound):
    assert bound(lambda x, rng: sum(kept(x)) + rng.laplace(), Vectors(2))[0] == math.inf
