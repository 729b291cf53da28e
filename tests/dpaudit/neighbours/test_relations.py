"""Every pair that a relation offers is legal, by definitions written apart from its own check."""

import math
from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dpaudit
from dpaudit.neighbours.custom import relation_of

quick = settings(derandomize=True, deadline=None, database=None, max_examples=40)
seeds = st.integers(0, 2**32)


def pairs_of(relation, seed, positions):
    """Proposals, then the variations and simplifications met on a random walk from one of them."""
    rng = np.random.default_rng(seed)
    space = relation_of(relation).proposer()
    recipes = list(islice(space.recipes(rng), 60))
    latest = recipes
    for _ in range(3):
        parent = latest[rng.integers(len(latest))]
        watched = sorted(set(rng.integers(positions, size=rng.integers(3)).tolist()))
        varied = list(space.variations(parent, watched, rng))
        simpler = [recipe for _, recipe in space.simplifications(parent, watched)]
        latest = [varied[i] for i in rng.permutation(len(varied))[:40]] + simpler
        recipes += latest
    return map(space.build, recipes)


@quick
@given(
    st.integers(2, 6),
    st.integers(1, 20),
    st.sampled_from(["round", "entry", "monotone"]),
    st.booleans(),
    seeds,
)
def test_loss_sequences_differ_in_one_round(n_actions, horizon, change, has_base, seed):
    base = np.random.default_rng(seed).random((horizon, n_actions)) if has_base else None
    relation = dpaudit.LossSequences(n_actions, horizon, change=change, around=base)
    for first, second in pairs_of(relation, seed, horizon):
        assert first.shape == second.shape
        assert first.shape[1] == n_actions
        assert 1 <= len(first) <= horizon
        assert ((first >= 0) & (first <= 1) & (second >= 0) & (second <= 1)).all()
        changed = first != second
        if has_base:
            changed |= first != base
        assert changed.any(axis=1).sum() <= 1
        if change == "entry":
            assert (first != second).sum() <= 1
        if change == "monotone":
            assert (first <= second).all() or (first >= second).all()
        relation.check(first, second)


@quick
@given(
    st.integers(1, 12),
    st.sampled_from(["l1", "linf"]),
    st.sampled_from([0, 0.1, -7.3, 1e6 + 0.1, -math.inf]),
    st.sampled_from([0.001, 0.7, 1, 10, 1e9, math.inf]),
    seeds,
)
def test_vectors_are_in_range_and_at_distance_at_most_one(size, norm, low, width, seed):
    high = width if low == -math.inf else low + width
    relation = dpaudit.Vectors(size, norm, low=low, high=high)
    for first, second in pairs_of(relation, seed, size):
        entries = [*first.tolist(), *second.tolist()]
        assert first.shape == second.shape == (size,)
        assert all(math.isfinite(entry) and low <= entry <= high for entry in entries)
        gaps = np.abs(first - second)
        # The order of a float sum moves its last bit.
        assert math.fsum(gaps) <= 1 + 1e-15 if norm == "l1" else max(gaps) <= 1
        relation.check(first, second)


@quick
@given(
    st.sampled_from([[0, 1], [-5, 0, 2, 9], ["a", None, (1, 2)], [{"age": 1}, {"age": 90}]]),
    st.integers(1, 9),
    st.sampled_from(["add-remove", "replace"]),
    seeds,
)
def test_records_differ_in_one_record(values, size, change, seed):
    relation = dpaudit.Records(values, size, change=change)
    for pair in pairs_of(relation, seed, size):
        short, long = sorted(pair, key=len)
        assert all(record in values for record in short + long)
        if change == "replace":
            assert len(short) == len(long) == size
            assert sum(x != y for x, y in zip(short, long, strict=True)) <= 1
        else:
            assert len(long) <= size
            assert any(long[:i] + long[i + 1 :] == short for i in range(len(long)))
        relation.check(*pair)


def test_proposals_reach_every_round_and_every_action():
    proposals = dpaudit.LossSequences(5, 40, change="entry").propose(np.random.default_rng(0))
    cells = np.vstack([np.argwhere(first != second) for first, second in islice(proposals, 400)])
    assert set(cells[:, 0]) == set(range(40))
    assert set(cells[:, 1]) == set(range(5))


ZEROS = [[0, 0], [0, 0]]


@pytest.mark.parametrize(
    ("relation", "first", "second"),
    [
        (dpaudit.LossSequences(2, 2), ZEROS, [[1, 0], [0, 1e-300]]),
        (dpaudit.LossSequences(2, 2), ZEROS, [[1.01, 0], [0, 0]]),
        (dpaudit.LossSequences(2, 2), ZEROS, [[math.nan, 0], [0, 0]]),
        (dpaudit.LossSequences(2, 2), [[0, 0], [-1, 0]], [[1, 0], [-1, 0]]),
        (dpaudit.LossSequences(2, 2), ZEROS, [[0, 0]]),
        (dpaudit.LossSequences(2, 1), ZEROS, ZEROS),
        (dpaudit.LossSequences(3, 2), ZEROS, ZEROS),
        (dpaudit.LossSequences(2, 2, change="entry"), ZEROS, [[1, 1], [0, 0]]),
        (dpaudit.LossSequences(2, 1, change="monotone"), [[0, 1]], [[1, 0]]),
        (dpaudit.LossSequences(2, 2, around=ZEROS), [[0, 0], [1, 0]], [[1, 0], [1, 0]]),
        (dpaudit.Vectors(2, "l1"), [0, 0], [0.5, 0.5000001]),
        (dpaudit.Vectors(2, "linf"), [0, 0], [0, 1.0000001]),
        (dpaudit.Vectors(2), [0, 0], [-0.5, 0]),
        (dpaudit.Vectors(2), [0, 0], [math.nan, 0]),
        (dpaudit.Vectors(2), [0, 0], [0]),
        (dpaudit.Vectors(1, high=math.inf), [0], [math.inf]),
        (dpaudit.Records([0, 1], 3), [], [1, 1]),
        (dpaudit.Records([0, 1], 3), [0], [1]),
        (dpaudit.Records([0, 1], 3), [0], [1, 1]),
        (dpaudit.Records([0, 1], 3), [], [2]),
        (dpaudit.Records([0, 1], 1), [0], [0, 1]),
        (dpaudit.Records([0, 1], 2, change="replace"), [0, 0], [1, 1]),
        (dpaudit.Records([0, 1], 2, change="replace"), [0], [0, 1]),
        (dpaudit.Pairs([(0, 1), (1, 2)]), 0, 2),
        (dpaudit.Pairs([(np.zeros(2), np.ones(2))]), np.zeros(3), np.ones(3)),
    ],
)
def test_check_refuses_what_is_not_a_pair_in_either_order(relation, first, second):
    for pair in [(first, second), (second, first)]:
        with pytest.raises(ValueError, match=r"input|loss|round|record|pairs"):
            relation.check(*pair)


def test_listed_pairs_are_known_by_value_in_either_order():
    def pair():
        return {"x": np.array([math.nan, 1.0])}, [math.nan, "a"]

    relation = dpaudit.Pairs([pair()])
    assert relation.check(*pair()) is None
    assert relation.check(*pair()[::-1]) is None
