"""The recorder's model of a sampler, an array or an object is right, or it ends the run."""

import array
import contextlib
import decimal
import enum
import heapq
import math
import operator
import random
import statistics
import types
import warnings
from collections import ChainMap, Counter, OrderedDict, UserDict, defaultdict, deque, namedtuple
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from diffprivlib import mechanisms
from gmpy2 import mpq
from scipy import linalg, sparse, special, stats

import dpaudit
from dpaudit import GaussianDP, LossSequences, Pairs, Vectors
from dpaudit.tracing.record import outputs
from dpaudit.tracing.record.symbols import Symbols, symbol

INF, TOTAL = float("inf"), np.sum


def spike(value):
    """Far from 0 only near 0.61, and with no kink at which a plain run would aim."""
    return np.tanh(1e6 * (value - 0.61)) - np.tanh(1e6 * (value - 0.6101))


@pytest.mark.parametrize(
    "release",
    [
        lambda x: random.gauss(x, 1.0),
        lambda x: random.normalvariate(x, 5),
        lambda x: x + random.gauss(0, np.ones(2)),
    ],
)
def test_pythons_gauss_gives_all_entries_one_draw(release):
    assert dpaudit.prove(release, Vectors(2, "l2"), claim=GaussianDP(1), rng=0).status == "refuted"


def masked_shuffle(x, rng):
    rng.shuffle(values := np.ma.array([1.0, 2.0], mask=[True, False]))
    return x[0] + rng.laplace(scale=values.count() / 2)


def bools_as_weights(x, rng):
    """NumPy's bools add up to True, so the sign is always the first."""
    return x[0] + random.choices([1, -1], np.array([True, True]))[0] * random.expovariate(1)


def one_stream():
    ours, numpys = random.Random(0), np.random.RandomState([0])
    return lambda x, rng: x[0] + ours.expovariate(1.0) - numpys.exponential()


def one_seed():
    one, other = np.random.default_rng(1), np.random.default_rng(1)
    return lambda x, rng: x[0] + one.laplace(size=5)[0] - other.laplace()


@pytest.mark.parametrize("subject", [masked_shuffle, bools_as_weights, one_stream(), one_seed()])
def test_noise_that_is_less_than_it_seems_has_no_bound(subject, bound):
    assert bound(subject, Vectors(1))[0] == INF


def test_rounding_is_no_noise_along_the_null_space_of_a_covariance(bound):
    def release(x, rng):
        return rng.multivariate_normal(x, [[9, 15], [15, 25]])

    assert bound(release, Vectors(2, "l2"), GaussianDP(1))[0] == INF


def test_weights_that_numpy_scales_are_scaled(bound):
    def release(x, rng):
        return rng.choice(2, p=np.exp(1e-10 * x[0] * np.array([1, -1])) * [0.99, 0.01])

    assert bound(release, Vectors(1))[0] >= 1.98e-10


@pytest.mark.parametrize(
    ("draw", "outputs"),
    [
        (lambda rng: rng.binomial(2.5, 0.5), [0, 1, 2]),
        (lambda rng: rng.integers(0, 1, endpoint=2), [0, 1]),
        (lambda rng: rng.multinomial(1, [1, 1e-13, 0]).argmax(), [0]),
    ],
)
def test_a_sampler_reads_odd_parameters_as_numpy_does(draw, outputs):
    assert sorted(dpaudit.output_law(lambda x, rng: draw(rng), 0).output) == outputs


@pytest.mark.parametrize("view", [lambda a: a.conj(), lambda a: a.getfield(np.float64)])
def test_a_method_that_gives_a_view_hides_nothing(view, bound):
    def subject(x, rng):
        other = view(buffer := np.zeros(1))
        buffer[0] = spike(x[0])
        return x[0] + rng.laplace() + 100 * other[0]

    assert bound(subject, Vectors(1))[0] > 100


def masked_sum(x, rng):
    out = np.ones(2)
    np.add.reduce(np.stack([x, x]), 0, out=out, where=np.array([True, False]))
    return out[1] == 0


def relabelled(x, rng):
    (ones := np.ones(1)).dtype = np.dtype(np.int64)
    return ones[0] > 5


def extended(x, rng):
    alias = values = []
    values += sorted(x + rng.laplace(size=2))
    return len(alias) == 2


def overwritten(x, rng):
    linalg.solve_triangular(np.eye(2) * 2, side := x + 1, overwrite_b=True)
    return side[0] < x[0] + 1


def viewed_with_no_axes(x, rng):
    first = (order := np.sort(rng.random(2)))[0, ...]
    order[0] = 5
    return first == 5


def in_fortran_order(x, rng):
    (table := np.full((2, 2), x[0], order="F")).ravel()[0] = -1
    return table[0, 0] >= 0


def reversed_into_itself(x, rng):
    cells = rng.random() + np.arange(3)
    cells.flat[:] = cells[::-1]
    return cells[2] >= 2


def diagonal_from_itself(x, rng):
    table = np.zeros((2, 2))
    table[1, 0] = x[0] + 1
    np.fill_diagonal(table, table[::-1, 0])
    return table[1, 1] > 0


def is_raveled_to_a_view(table):
    table.ravel()[0] = -99
    return table.min() == -99


def added_to_an_alias(x, rng):
    alias = total = np.tensordot(x, np.zeros(2), 1)
    alias += 1
    return total > 0.5


def doubled(flags):
    return flags + flags


def stubbed():
    generator = random.Random()
    generator.random = lambda: 0.5
    return generator


TRUE_OF_NUMBERS = [
    extended,
    overwritten,
    viewed_with_no_axes,
    in_fortran_order,
    lambda x, rng: (x[0] * x[1] != 7).item() is True,
    lambda x, rng: (x[0] * x[1] != 7) is np.True_,
    lambda x, rng: repr(float) == "<class 'float'>",
    lambda x, rng: rng.laplace.__name__ == "laplace",
    lambda x, rng: random.normalvariate.__name__ == "normalvariate",
    lambda x, rng: np.random.default_rng.__name__ == "default_rng",
    lambda x, rng, total=np.sum: total is np.sum,
    lambda x, rng: TOTAL is np.sum,
    lambda x, rng: np.asarray.__class__.__name__.startswith("builtin"),
    added_to_an_alias,
    lambda x, rng: (x + 1).flags.owndata,
    reversed_into_itself,
    diagonal_from_itself,
    lambda x, rng: is_raveled_to_a_view(np.array([np.outer([1, 2], x).T] * 2)),
    lambda x, rng: not is_raveled_to_a_view(np.sort(rng.random((1, 2)).repeat(2, 0).T, axis=1)),
    lambda x, rng: np.add.outer(rng.random(1), [0], dtype=int, casting="unsafe")[0, 0] == 0,
    lambda x, rng: doubled(max(float(x[1]), x[0]) > -1) == 2,
    lambda x, rng: (np.where(rng.random(2) > 0.5, np.zeros(2, np.uint8), 0) - 1)[0] == 255,
    lambda x, rng: np.einsum("ij->i", np.stack([rng.random(1) > 0.5] * 2, 1)).dtype == bool,
    lambda x, rng: stats.randint.rvs(0, 1, loc=0.1 + rng.random() / 2) == 0,
    lambda x, rng: doubled(pd.Series([0.5, 0.5]) < rng.random(2)).iloc[0] != 2,
    lambda x, rng: doubled(pd.Series(rng.random(2)).iloc[0] > 1e-9) != 2,
    lambda x, rng: np.asarray(pd.Series(x)).dtype == float,
    lambda x, rng: "numpy" in str(np.r_),
    lambda x, rng: len(pd.Series(rng.random(2)).nlargest(-1)) == 0,
    lambda x, rng: hasattr(x @ pd.DataFrame(np.eye(2)), "index"),
    masked_sum,
    relabelled,
    lambda x, rng: np.shares_memory(zeros := np.zeros(2), zeros[:1]),
    lambda x, rng: (x > 5).strides == (1,),
    lambda x, rng: (rng.integers(1, 1000, size=1) * 2**62 * 4)[0] == 0,
    lambda x, rng: isinstance(int(rng.geometric(0.5)) * Fraction(1, 2), Fraction),
    lambda x, rng: not hasattr(sorted([rng.laplace(), rng.laplace()]), "data"),
    lambda x, rng: not hasattr(rng, "__dict__"),
    lambda x, rng: "numpy" in str(type(rng)),
    lambda x, rng: isinstance(rng.laplace(0, 2, size=()), np.ndarray),
    lambda x, rng: isinstance(rng.uniform(0, 2, size=()), np.ndarray),
    lambda x, rng: isinstance(rng.choice([1.0, 2.0], size=()), np.ndarray),
    lambda x, rng: rng.standard_gamma(1.0, 1, np.float32).dtype == np.float32,
    lambda x, rng: stubbed().uniform(0, 1) == 0.5 and stubbed().expovariate(1) < 1,
    lambda x, rng: labelled(random.Random(), 9.0, "gauss_next").gauss(0, 1) == 9,
    lambda x, rng: getattr(np.sum, "_real", None) is None,
    lambda x, rng: "built-in" in str(sum),
    lambda x, rng: isinstance(np.add, np.ufunc),
    lambda x, rng: not isinstance(x.flat, np.ndarray),
    lambda x, rng: operator.length_hint(iter(x)) == 2,
]


@pytest.mark.parametrize("holds", TRUE_OF_NUMBERS)
def test_the_subject_cannot_tell_that_it_is_traced(holds, bound):
    def subject(x, rng):
        return x[0] + rng.laplace() + 100 * spike([0.0, x[0]][bool(holds(x, rng))])

    assert holds(np.ones(2), np.random.default_rng(0))
    assert bound(subject, Vectors(2))[0] > 100


@pytest.mark.parametrize(
    "wrapping", [lambda k: k * 2**58, lambda k: 2**k, lambda k: np.int64(10) ** k[0] * np.ones(1)]
)
def test_an_int64_that_may_wrap_has_no_bound(wrapping, bound):
    def subject(x, rng):
        return x[0] + rng.laplace() * (wrapping(rng.geometric(0.9, size=1)) > 0)[0]

    assert "wrap" in bound(subject, Vectors(1))[1]


def test_a_cast_that_may_wrap_has_no_bound(bound):
    def subject(x, rng):
        return np.minimum((1 / ((x[0] - 3.3) ** 2 + 1e-20)).astype(int), 1) + rng.laplace()

    assert "wrap" in bound(subject, Vectors(1))[1]


def test_a_librarys_sampler_with_a_fixed_seed_gives_its_own_values():
    def seeded(x, rng):
        return mechanisms.Geometric(epsilon=0.5, random_state=4).randomise(x)

    assert list(dpaudit.output_law(seeded, 0).output) == [seeded(0, None)]


def test_no_constant_is_the_recorders_own_seed(bound):
    def subject(x, rng):
        return x[0] + np.random.default_rng(np.random.SeedSequence([2**62, 5])).laplace()

    assert bound(subject, Vectors(1))[0] == INF


def test_weights_that_are_all_0_are_not_taken_to_sum_to_1(bound):
    def pick(p, rng):
        with contextlib.suppress(ValueError):
            return int(rng.choice(len(p), p=p))

    def subject(x, rng):
        is_kept = x + rng.laplace(size=2) > -20
        n_kept = len(np.flatnonzero(is_kept))
        pick([2.0], rng)  # So the handler runs on common paths too.
        return pick(is_kept / max(n_kept, 1), rng), x[0] + rng.laplace() * (n_kept > 0)

    assert bound(subject, Vectors(2))[0] == INF


def test_a_generator_with_a_drawn_seed_is_noise(bound):
    def subject(x, rng):
        return x + np.random.default_rng(rng.integers(2**32)).laplace()

    assert bound(subject, Pairs([(0, 1)]))[0] == 1


def test_the_name_of_a_term_has_every_digit(bound):
    def subject(x, rng):
        return np.nan_to_num(np.log(rng.laplace()), nan=np.array(1 + x * 1e-10)), x + rng.laplace()

    assert bound(subject, Pairs([(0, 1)]))[0] == INF


def test_running_totals_are_not_read_in_another_order_than_pythons(bound):
    def subject(x, rng):
        if rng.random() < 1e-6:
            return random.choices([0, 1], cum_weights=pd.Series([1.0, 2.0], [-x, x - 1]))[0]
        return x + rng.laplace()

    assert bound(subject, Pairs([(0, 1)]))[0] == INF


def noisy_mean(x, rng):
    """The sum of no records is an `int`, whose division by 0 has other words."""
    noise = rng.geometric(0.5) - rng.geometric(0.5), rng.geometric(0.5) - rng.geometric(0.5)
    return (sum(x) + noise[0]) / (len(x) + noise[1])


def bad_chance(x, rng):
    y = x + rng.laplace()
    return 0 if y < 2 else rng.binomial(1, y if x else np.array([y]))


def seed_past_its_range(x, rng):
    np.random.seed(rng.integers(2**32) + x)  # noqa: NPY002
    return x + rng.laplace()


@pytest.mark.parametrize(
    ("subject", "pair"),
    [(noisy_mean, ([], [0.0])), (bad_chance, (0, 1)), (seed_past_its_range, (0, 1))],
)
def test_an_exception_is_raised_where_and_as_on_numbers(subject, pair, bound):
    assert bound(subject, Pairs([pair]))[0] == INF


def emptied_set(bit):
    (held := set()).update(range(30 * bit))
    for item in range(30):
        held.discard(item)
    return held


def is_roomy(held):
    held.update([8, 1])
    return next(iter(held)) == 1


@pytest.mark.parametrize(
    ("hide", "read"),
    [
        (emptied_set, is_roomy),
        (lambda bit: [[float("nan"), np.nan][bit]], lambda held: np.nan in held),
    ],
)
def test_states_that_are_equal_and_act_otherwise_are_not_merged(hide, read, bound):
    class Hides:
        def init(self, n_replicas, n_actions, horizon, rng):
            return None, np.zeros(n_replicas, int)

        def act(self, state, t, rng):
            return state[1]

        def update(self, state, t, actions, losses, rng):
            if t == 0:
                return hide(int(rng.choice(4) == 3)), state[1]
            scores = losses[:, 0] + 100 * spike(losses[:, 0] * (t == 1 and read(state[0])))
            return None, (scores + rng.laplace(size=len(scores)) > 0).astype(int)

    assert 100 < bound(Hides(), LossSequences(2, 3))[0] < INF


@pytest.mark.parametrize(
    ("table", "epsilon"),
    [
        (lambda x, y: pd.Series(y), 1),
        (lambda x, y: pd.DataFrame({"noisy": y, "name": ["a", "b"]}), 1),
        (lambda x, y: pd.DataFrame({"noisy": y, "raw": x}), INF),
    ],
)
def test_a_returned_table_is_read_by_its_numbers(table, epsilon, bound):
    assert bound(lambda x, rng: table(x, x + rng.laplace(size=2)), Vectors(2))[0] == epsilon


class SumsOverReplicas:
    def init(self, n_replicas, n_actions, horizon, rng):
        return np.zeros((n_replicas, n_actions))

    def act(self, totals, t, rng):
        return totals.argmin(axis=1)

    def update(self, totals, t, actions, losses, rng):
        return totals + losses.sum(axis=0) + rng.laplace(scale=2000, size=totals.shape)


def test_much_noise_does_not_hide_that_a_batch_acts_otherwise(bound):
    assert "in a batch" in bound(SumsOverReplicas(), LossSequences(3, 4))[1]


def stored_as_integer(values):
    np.zeros_like(values).astype(int)[0] = values[0]


@pytest.mark.parametrize(
    "use",
    [
        lambda values: linalg.solve(np.eye(1), values),
        lambda values: np.linalg.norm(values * np.ones((2, 2)), 2),
        lambda values: np.array([values[0]], dtype=int),
        stored_as_integer,
    ],
)
def test_a_function_that_raises_for_nan_is_not_skipped(use, bound):
    def subject(x, rng):
        use(np.sqrt(1 - spike(x)))
        return x[0] + rng.laplace()

    assert bound(subject, Vectors(1))[0] == INF


def test_a_warning_that_is_set_to_raise_is_an_exception(bound):
    def subject(x, rng):
        np.sqrt(1 - spike(x))
        return x[0] + rng.laplace()

    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        assert "warnings" in bound(subject, Vectors(1))[1]


def test_a_choice_between_equal_zeros_keeps_its_condition(bound):
    def subject(x, rng):
        z = np.minimum(rng.laplace() - 45, 0.0)
        return x[0] + rng.laplace(), np.copysign(1, np.where(x[0] > 5, -(0.0 - z), z))

    assert bound(subject, Vectors(1))[0] == INF


CONTEXT, EMPTY = decimal.Context(prec=1), np.zeros((0, 1))


def in_a_context(count=None):
    CONTEXT.prec = count or CONTEXT.prec
    return CONTEXT.prec


def in_a_shape(count=None):
    EMPTY.shape = 0, count or EMPTY.shape[1]
    return EMPTY.shape[1]


def in_a_cached_object(count=None):
    holder = types.SimpleNamespace(info=np.finfo(np.float16))
    holder.info.passes = count or holder.info.passes
    return holder.info.passes


def under_a_made_name(count=None, name="PASSES".lower()):  # noqa: B008
    setattr(Fraction, name, count or getattr(Fraction, name))
    return getattr(Fraction, name)


@pytest.mark.parametrize("kept", [in_a_context, in_a_shape, in_a_cached_object, under_a_made_name])
def test_a_count_that_no_walk_can_read_makes_no_two_passes_alike(kept, bound):
    def subject(x, rng):
        kept(1)
        while rng.random() < 0.01:
            kept(kept() + 1)
        passes, _ = kept(), kept(1)
        return x[0] + rng.laplace() * (passes < 20)

    assert bound(subject, Vectors(1))[0] == INF


class KeepsABitInAContext:
    def init(self, n_replicas, n_actions, horizon, rng):
        return np.zeros((n_replicas, n_actions))

    def act(self, totals, t, rng):
        if t == 0:
            return np.full(len(totals), in_a_context(1 + int(rng.choice(4) == 3)) - 1)
        bit, _ = in_a_context() - 1, in_a_context(1)
        leak = np.where(bit, spike(totals[:, :1]), 0.0) * [100.0, 0.0]
        return (totals + leak + rng.laplace(scale=2, size=totals.shape)).argmin(axis=1)

    def update(self, totals, t, actions, losses, rng):
        return totals + losses


def test_a_bit_that_no_walk_can_read_keeps_the_stages_together(bound):
    assert bound(KeepsABitInAContext(), LossSequences(2, 2))[0] > 100


@pytest.mark.parametrize(
    "equal",
    [
        lambda bit: np.timedelta64([1000, 1][bit], ["ms", "s"][bit]),
        lambda bit: pd.Timestamp("2020").as_unit(["s", "ns"][bit]),
        lambda bit: np.zeros(1, [np.int64, np.longlong][bit]),
        lambda bit: np.ma.array([1.0], hard_mask=bool(bit)),
        lambda bit: pd.Series([1]).set_flags(allows_duplicate_labels=bool(bit)),
        lambda bit: sparse.coo_array(([1.0 + bit, 2.0 - bit], ([0, 0], [0, 0])), (1, 1)),
    ],
)
def test_a_librarys_object_is_not_taken_for_what_is_read_of_it(equal, bound):
    assert bound(lambda bit, rng: (bit + rng.laplace(), equal(bit)), Pairs([(0, 1)]))[0] == INF


def labelled(output, raw, name="raw", part=lambda output: output):
    setattr(part(output), name, raw)
    return output


@pytest.mark.parametrize(
    "release",
    [
        lambda x, y: labelled(Counter(total=y), x),
        lambda x, y: labelled(Counter(total=y), x, "data"),
        lambda x, y: labelled(UserDict(total=y), x, "maps"),
        lambda x, y: labelled(OrderedDict(total=y), x, "_raw"),
        lambda x, y: labelled(pd.Series([y]), x, "_raw_cache"),
        lambda x, y: labelled(pd.Series([y]), x, "mean"),
        lambda x, y: (y, labelled(pd.Categorical(["a"]), x)),
        lambda x, y: labelled(pd.Series([y]), x, "_raw"),
        lambda x, y: (y, labelled(pd.Series([1.0]), x, part=lambda series: series.index)),
        lambda x, y: np.array([y], np.dtype(float, metadata={"raw": x})),
    ],
)
def test_what_is_set_on_a_librarys_object_is_released(release, bound):
    assert bound(lambda x, rng: release(x, x + rng.laplace()), Pairs([(0.0, 1.0)]))[0] == INF


@pytest.mark.parametrize(
    "release",
    [
        lambda x: labelled(Counter(total=1), x),
        lambda x: labelled(Counter(total=1), x, "data"),
        lambda x: labelled(pd.Series([1.0]), x, "_raw"),
        lambda x: labelled(pd.Categorical(["a"]), x),
        lambda x: labelled(pd.array([1], dtype="Int64"), x),
        lambda x: labelled(pd.Series(["a"], dtype="category"), x, part=lambda series: series.array),
        lambda x: labelled(np.ma.array([1.0]), x, "_raw"),
        lambda x: labelled(pd.Series([1.0]), x, part=lambda series: series.index),
    ],
)
def test_a_count_reads_what_is_set_on_a_librarys_object(release):
    result = dpaudit.audit(
        lambda x, rng: release(x), Pairs([(0, 1)]), 1, samples=1000, trace=False, rng=0
    )
    assert result.violated


class WithoutADict:
    __dict__ = property(lambda self: {})


class Slotted:
    __slots__ = ("raw",)


class Shadowing(Slotted):
    __slots__ = ("raw",)


class SeemsEmpty(list):
    def __iter__(self):
        return iter(())


class Whole(int):
    pass


class Exhausted:
    def __iter__(self):
        return self

    def __next__(self):
        raise StopIteration


class Passed:
    Code = enum.IntEnum("Code", {"FIRST": 1})

    class Result:
        pass


class Failed:
    Code = enum.IntEnum("Code", {"FIRST": 1})

    class Result:
        pass


class Estimator:
    get_params = fit = None


class Name(str):
    pass


class Defaulted:
    raw = 0


def shadowed(raw, put=Slotted.raw.__set__):
    put(holder := Shadowing(), raw)
    return holder


@pytest.mark.parametrize(
    "release",
    [
        lambda bit: labelled(WithoutADict(), bit),
        shadowed,
        lambda bit: SeemsEmpty([bit]),
        lambda bit: {labelled(Whole(1), bit)},
        lambda bit: labelled(Exhausted(), bit),
        lambda bit: NameError("a", name="ab"[bit]),
        lambda bit: [Passed, Failed][bit].Result(),
        lambda bit: [Passed, Failed][bit].Code.FIRST,
        lambda bit: {[Passed, Failed][bit].Code.FIRST: 0},
        lambda bit: types.MappingProxyType(ChainMap({"a": 1}, {"a": bit})),
        lambda bit: [{1: 0, False: 0}, {True: 0, 0: 0}][bit],
        lambda bit: defaultdict([int, lambda: 0][bit]),
        lambda bit: pd.Series([[None, pd.NA][bit]], dtype=object),
        lambda bit: np.zeros(1, [("a", ["f8", "f4"][bit])])[0],
        lambda bit: labelled(Passed.Result(), random.Random(bit)),
        lambda bit: labelled(Passed.Result(), [random, np][bit]),
        lambda bit: labelled(Passed.Result(), bit, "_abc_impl"),
        lambda bit: labelled(Estimator(), lambda: bit, "predict"),
        lambda bit: labelled(Passed.Result(), 0, labelled(Name("total"), bit)),
        lambda bit: labelled(Defaulted(), 0) if bit else Defaulted(),
        lambda bit: np.str_("a" + "\0" * bit),
        lambda bit: pd.MultiIndex.from_arrays([["a", "bc"[bit]]])[:1],
        lambda bit: pd.Series(pd.arrays.SparseArray([1.0], kind=("block", "integer")[bit])),
    ],
)
def test_an_output_is_read_in_full_or_refused(release, bound):
    assert bound(lambda bit, rng: (bit + rng.laplace(), release(bit)), Pairs([(0, 1)]))[0] == INF


def test_a_loop_does_not_repeat_while_an_object_counts_out_of_sight(bound):
    def subject(bit, rng):
        counter = labelled(WithoutADict(), 0)
        while rng.random() < 0.01:
            counter.raw += 1
        return bit + rng.laplace(), bit * (counter.raw > 40)

    assert bound(subject, Pairs([(0, 1)]))[0] == INF


def test_noise_of_no_axes_is_an_array_that_other_names_see_edited(bound):
    def subject(x, rng):
        noise = same = rng.laplace(0, 2, size=np.shape(x[0]))
        noise *= 0.25
        return float(x[0] + same)

    assert bound(subject, Vectors(2))[0] == pytest.approx(2)


def test_a_held_generator_with_a_method_of_its_own_is_no_noise(bound):
    stub = stubbed()
    assert bound(lambda bit, rng: int(stub.random() < 0.3 + 0.4 * bit), Pairs([(0, 1)]))[0] == INF


def test_reseeding_reaches_a_generator_that_shares_the_bits():
    def subject(x, rng):
        legacy = np.random.RandomState(0)
        shared = np.random.default_rng(legacy)
        legacy.seed()
        return x[0] + shared.laplace()

    assert dpaudit.prove(subject, Vectors(1), 1, rng=0).status != "refuted"


def test_a_new_factory_in_each_run_is_no_difference_to_a_trace():
    def subject(x, rng):
        return defaultdict(lambda: 0.0, total=x[0] + rng.laplace())

    assert dpaudit.trace(subject, Vectors(1), 1, pairs=5, rng=0).status == "within"


def test_a_loss_that_a_tie_leaves_open_is_not_given_as_exact():
    def subject(bit, rng):
        noisy = bit + rng.geometric(1 - 1 / np.e) - rng.geometric(1 - 1 / np.e)
        return bool(np.sqrt(max(noisy, 0)) > 1)

    with pytest.raises(ValueError, match="is rounded"):
        dpaudit.exact_epsilon(subject, 0, 1)


ERRORS = [type("Failure", (Exception,), {"__module__": __name__}) for _ in range(2)]


@pytest.mark.parametrize(
    "error",
    [
        lambda bit: ERRORS[bit]("a"),
        lambda bit: labelled(ValueError("a"), [np.int64, np.longlong][bit](1)),
        lambda bit: labelled(ValueError("a"), np.str_("a" + "\0" * bit)),
    ],
)
def test_an_exception_is_read_in_full_or_refused(error, bound):
    def subject(bit, rng):
        if rng.random() < 0.5:
            raise error(bit)
        return bit + rng.laplace()

    assert bound(subject, Pairs([(0, 1)]))[0] == INF


def gap(x):
    """0 at one point, at which no plain run would aim."""
    return abs(float(np.sin(3 * x[1]) - np.sin(3 * 3.14159)))


@pytest.mark.parametrize(
    "step",
    [
        lambda x: math.fsum([np.log(abs(x[1] - 3.14159)), 1 / abs(x[1] - 3.14159)]),
        lambda x: np.power.outer([2], np.array([-int(gap(x) == 0)])),
        lambda x: max(gap(x) - 1e-9, 0) & 1,
        lambda x: max(np.int64(2), gap(x) + 2) ** -1,
        lambda x: (max(2, gap(x) + 2) * np.int64(1)) ** -1,
        lambda x: Fraction(max(gap(x) - 1e-9, 0), 1),
    ],
)
def test_an_exception_that_hangs_on_the_data_is_seen(step, bound):
    def subject(x, rng):
        try:
            step(x)
        except (TypeError, ValueError):
            return x[0] + rng.laplace(), True
        return x[0] + rng.laplace(), False

    with np.errstate(all="ignore"):
        told = {subject(np.array([0, v]), np.random.default_rng(0))[1] for v in (3.14159, 3)}
    assert told == {False, True}
    assert bound(subject, Vectors(2))[0] == INF


class Bag(dict):
    pass


def counting_in_a_bag():
    bag = Bag(n=0)
    bag.items = tuple
    return bag, lambda: bag.update(n=bag["n"] + 1), lambda: bag["n"] > 20


def counting_in_annotations():
    def holder():
        pass

    def notes():
        return getattr(holder, "__annot" + "".join(["ations__"]))

    return (
        holder,
        lambda: notes().update(n=notes().get("n", 0) + 1),
        lambda: notes().get("n", 0) > 20,
    )


@pytest.mark.parametrize("counter", [counting_in_a_bag, counting_in_annotations])
def test_a_loop_does_not_repeat_while_a_container_counts(counter, bound):
    def subject(bit, rng):
        _, count, is_many = counter()
        while rng.random() < 0.01:
            count()
        return bit + rng.laplace(), bit * is_many()

    assert bound(subject, Pairs([(0, 1)]))[0] == INF


def test_a_cast_is_a_subclass_of_what_its_type_is(bound):
    def subject(x, rng):
        tiny = sum(map(operator.mul, map(issubclass, [np.float64], [np.floating]), [1e-9]))
        return x[0] + rng.laplace(), tiny * x[0] + 0.0

    assert bound(subject, Vectors(2))[0] == INF


@pytest.mark.parametrize(
    "tell",
    [
        lambda d: np.signbit(-d + -(0.0 - d)),
        lambda d: np.signbit(np.copysign(0.0, abs(d) - 1e-7)),
        lambda d: np.isclose(d, 0, rtol=0, atol=-1),
        lambda d: isinstance(max(False, abs(d)), bool),
        lambda d: not isinstance(np.sum([max(0, abs(d))]), int | float),
    ],
)
def test_what_tells_one_input_is_not_folded_to_a_constant(tell, bound):
    def subject(x, rng):
        return x[0] + rng.laplace(), bool(tell(x[0] - 3.21875))

    assert [bool(tell(np.float64(d))) for d in (0, 0.5)] == [True, False]
    assert bound(subject, Vectors(2))[0] == INF


def test_a_librarys_private_sampler_is_not_taken_for_fresh_noise(bound):
    def subject(x, rng):
        mechanism = mechanisms.Laplace(epsilon=1, sensitivity=1)
        uniforms = [rng.random() for _ in range(4)]
        return [value + mechanism._laplace_sampler(*uniforms) for value in x]

    assert bound(subject, Vectors(2))[0] == INF


def test_a_value_meets_the_jump_of_a_quotient_exactly():
    symbols = Symbols()
    third = (symbol(symbols.datum(0, 10)) - 5) * mpq(1, 3)
    floors = [symbols.value(symbols.make("floor", [third]), {0: x}) for x in (2.0, 5.0, 8.0)]
    assert floors == [-1, 0, 1]


@pytest.mark.parametrize(
    "whole", [lambda x, rng: round(float(x[0]) * 20), lambda x, rng: rng.geometric(0.5)]
)
def test_a_small_whole_number_is_one_object(whole):
    def subject(x, rng, rare=77):
        return x[0] if whole(x, rng) is rare else x[0] + rng.laplace()

    proof = dpaudit.prove(subject, Vectors(1), 1, rng=0)
    assert proof.status == "undecided"
    assert "is rare" in proof.lines[0].source


def narrow(value):
    """Above 1 only near 0.61, and 0 elsewhere."""
    return spike(value) * 0.9


def with_nan(value):
    (series := pd.Series([value, value])).iloc[0] = np.sqrt(0.5 - narrow(value))
    return series


def frame_of(value):
    return pd.DataFrame({"a": [narrow(value)], "b": [0.0]})


def above_zero(value):
    return np.maximum(narrow(value), 0)


def power_of_two(value):
    return np.array([2 ** np.floor(above_zero(value)).astype(int)])


@pytest.mark.parametrize(
    "leak",
    [
        lambda v: frame_of(v).apply("sum", axis=1, numeric_only=True)[0],
        lambda v: pd.DataFrame.sum(frame_of(v), axis=1, numeric_only=True)[0],
        lambda v: operator.methodcaller("sum", axis=1, numeric_only=True)(frame_of(v))[0],
        lambda v: pd.isna(with_nan(v)).sum(),
        lambda v: pd.Index([np.sqrt(0.5 - narrow(v))]).hasnans,
        lambda v: (pd.Series([k := int(narrow(v) > 1)]) * 2**62 * 4)[0] / 2**64 - k,
        lambda v: (np.reciprocal(power_of_two(v)) - 0.5 ** np.floor(above_zero(v)))[0],
    ],
)
def test_what_a_dtype_decides_in_a_narrow_window_is_not_lost(leak, bound):
    with np.errstate(invalid="ignore"):
        assert [bool(leak(np.float64(value))) for value in (0.61005, 0.5)] == [True, False]
    assert bound(lambda x, rng: x[0] + rng.laplace() + 100 * leak(x[0]), Vectors(1))[0] > 2


@pytest.mark.parametrize("tell", [lambda zero: zero, str, lambda zero: np.maximum(zero, -9.0)])
def test_a_zero_keeps_its_sign_once_it_is_decided(tell, bound):
    def subject(count, rng):
        k = np.minimum(rng.geometric(0.97), 4)
        zero = [1.0 * (k - 3), -1.0 * (3 - k)][count == 10]
        range(k)
        return count + rng.laplace(), tell(zero)

    assert bound(subject, Pairs([(i, i + 1) for i in range(10)]))[0] == INF


def test_a_number_is_not_taken_for_the_mark_of_a_form(bound):
    def subject(count, rng):
        noisy = count + rng.laplace()
        return noisy, float(outputs._FIRST_MARK) if count else noisy

    assert "cannot be followed" in bound(subject, Pairs([(0, 1)]))[1]


Cell = namedtuple("Cell", "value")


@pytest.mark.parametrize("cells", [range(1, 2), deque([1]), array.array("d", [1]), Cell(1)])
def test_numpys_scalar_takes_any_sequence_for_an_array(cells, bound):
    def leak(value):
        return np.floor(narrow(value)) in [cells]

    assert [leak(0.61005), leak(0.5)] == [True, False]
    assert bound(lambda x, rng: x[0] + rng.laplace() + 100 * leak(x[0]), Vectors(1))[0] > 2


def in_one_buffer(*values):
    buffer = np.zeros(())
    for value in values:
        buffer[()] = value
        yield buffer


def numbered(*values):
    return enumerate(in_one_buffer(*values))


@pytest.mark.parametrize(
    "leak",
    [
        lambda v: sum(in_one_buffer(v, 0.0)),
        lambda v: math.fsum(in_one_buffer(v, 0.0)),
        lambda v: statistics.fmean(in_one_buffer(v, 0.0)),
        lambda v: np.fromiter(in_one_buffer(v, 0.0), float)[0],
        lambda v: max(numbered(0.0, v - 1, -1.0), key=lambda entry: entry[1] + 0)[0],
        lambda v: heapq.nlargest(2, numbered(0.0, v - 1, -1.0), lambda entry: entry[1] + 0)[0][0],
    ],
)
def test_an_item_is_used_before_the_next_is_asked_for(leak, bound):
    assert [bool(leak(value)) for value in (1.5, 0.0)] == [True, False]
    assert bound(lambda x, rng: x[0] + rng.laplace() + 99 * leak(narrow(x[0])), Vectors(1))[0] > 2


RAISE = "raise"


def added_at(k):
    np.add.at(a := np.array([k * 2**62]), [0], k * 2**62)
    return a[0] < 0


def stored(k):
    (a := np.zeros(1, int))[0] = int(k) * 2**63
    return a[0] < 0


def stored_in_a_table(k):
    series = pd.Series([int(k), 1])
    series.iloc[1] = float(k) / 2


def under(errstate, function, k):
    with errstate(all=RAISE):
        function(k)


def is_warned_of(k):
    texts = []
    with contextlib.redirect_stderr(types.SimpleNamespace(write=texts.append)):
        np.log(1.0 - k)
    return texts


@pytest.mark.parametrize(
    "step",
    [
        lambda k: np.diff(np.array([-k * 2**62, k * 2**62]))[0] < 0,
        added_at,
        stored,
        stored_in_a_table,
        lambda k: np.array([int(k) * 2**63], dtype=int)[0] < 0,
        lambda k: np.minimum(np.arange(2), int(k) * 2**63)[0] < 0,
        lambda k: int(k) * 2**63 % np.int64(7) < 0,
        lambda k: under(special.errstate, lambda k: special.ndtri(0.5 + k), k),
        lambda k: under(np.errstate, lambda k: np.var(np.array([1e200 * k, 0])), k),
    ],
)
def test_what_wraps_or_raises_at_the_end_of_a_range_is_refused(step, bound):
    def leak(k):
        with contextlib.suppress(Exception), warnings.catch_warnings(action="error"):
            return bool(step(k))
        return True

    def subject(x, rng):
        step((narrow(x[0]) > 1).astype(int))
        return x[0] + rng.laplace()

    assert [leak(np.int64(k)) for k in (1, 0)] == [True, False]
    reason = bound(subject, Vectors(1))[1]
    assert any(words in reason for words in ("wrap around", "set to raise", "cannot follow"))


def test_a_warning_that_the_subject_reads_is_refused(bound):
    def subject(x, rng):
        return x[0] + rng.laplace(), is_warned_of((narrow(x[0]) > 1).astype(int))

    assert "caught" in bound(subject, Vectors(1))[1]


@pytest.mark.parametrize("process", [np.std, np.median, lambda y: np.linalg.norm(y, 3)])
def test_a_term_holds_nothing_of_the_run_that_made_it(process, bound):
    value, reason = bound(lambda x, rng: process(x + rng.laplace(size=3)) + 1, Vectors(3))
    assert value == pytest.approx(1), reason


@pytest.mark.parametrize(
    "tell",
    [
        lambda d: np.isclose(d, 0.0, atol=np.nan),
        lambda d: np.isclose(d, 0.0, rtol=np.inf),
        lambda d: 1 - np.searchsorted([0], abs(d), side=b"left"),
        lambda d: float(2060 - 11.5 * np.maximum(1 - 1e7 * abs(np.sin(d)), 0)) == np.float16(2048),
    ],
)
def test_an_unusual_argument_is_not_given_the_usual_rule(tell, bound):
    with np.errstate(invalid="ignore"):
        assert [bool(tell(np.float64(d))) for d in (0, 0.5)] == [True, False]
    assert bound(lambda x, rng: x[0] + rng.laplace() + 99 * tell(x[0] - 6.1), Vectors(1))[0] > 2


@pytest.mark.parametrize("power", [lambda v: math.pow(2, 2000 * v), lambda v: (1e200 * v) ** 2])
def test_a_power_that_python_may_raise_for_is_refused(power, bound):
    def subject(x, rng):
        power(float(narrow(x[0])))
        return x[0] + rng.laplace()

    assert "never raises" in bound(subject, Vectors(1))[1]


def test_an_array_of_no_axes_does_not_hide_the_type_that_it_holds(bound):
    def subject(bit, rng):
        return bit + rng.laplace(), np.array((set, frozenset)[bit]([1]))

    assert bound(subject, Pairs([(0, 1)]))[0] == INF


class Mode(enum.Enum):
    WHOLE = 1


class Noise:
    def scale(self):
        return 1.0


class Redrawing(Noise):
    def uniform(self, rng):
        scale, u = super().scale(), rng.random()
        while True:
            if (u := rng.random()) > 0.5:
                return u * scale


def with_the_first_row(y):
    y[:] = y[0]
    return y


@pytest.mark.parametrize(
    "process",
    [
        lambda y, rng: np.concatenate([y.T, y.T]),
        lambda y, rng: np.stack([y[:, [0]], y[:, [1]]]),
        lambda y, rng: special.ndtr(y),
        lambda y, rng, mode=Mode.WHOLE: round(y[0, 0]) if mode is Mode.WHOLE else y,
        lambda y, rng: (np.std(y), pd.Series(y[0])),
        lambda y, rng: with_the_first_row(y),
        lambda y, rng: {0: "a", 1: "b"}[np.clip(np.round(y[0, 0]), 0, 1)],
        lambda y, rng: y * Redrawing().uniform(rng),
        lambda y, rng: round(y[0, 0] * 2**32) * np.float64(2**-32),
    ],
)
def test_the_guards_let_ordinary_code_pass(process, bound):
    def subject(x, rng):
        return process((x + rng.laplace(size=4)).reshape(2, 2), rng)

    value, reason = bound(subject, Vectors(4))
    assert value == pytest.approx(1), reason


@pytest.mark.parametrize(
    "reduce",
    [
        lambda y: np.sum(y),
        lambda y: np.einsum("i->", y),
        lambda y: y @ np.ones(1),
        lambda y: math.fsum(y),
        lambda y: statistics.fmean(y),
    ],
)
def test_a_sum_of_one_zero_has_the_sign_that_the_real_one_has(reduce, bound):
    def subject(bit, rng):
        y = -np.maximum(rng.laplace(size=1), 0.0)
        return bit + rng.laplace(), np.float64(reduce(y) if bit else y[0])

    value = bound(subject, Pairs([(0, 1)]))[0]
    assert value == INF or np.signbit(reduce(-np.zeros(1)))


def test_data_that_cancels_stays_in_the_sign_of_a_zero(bound):
    def subject(x, rng):
        return (np.ceil(x[0] + rng.laplace()) - x[1]) - (0.0 - x[1])

    assert bound(subject, Vectors(2))[0] == INF


def test_two_nans_make_two_functions(bound):
    def subject(x, rng):
        peak = np.exp(-1e16 * (x[0] - 3.3) ** 2)
        up, down = (np.copysign(peak, nan) > 0.5 for nan in (np.nan, -np.nan))
        return x[0] + rng.laplace() + 100 * up - 100 * down

    assert bound(subject, Vectors(1))[0] > 2
