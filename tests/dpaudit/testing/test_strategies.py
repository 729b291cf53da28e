import numpy as np
import pytest
from hypothesis import Phase, find, given, settings
from hypothesis import strategies as st

import dpaudit
import dtol
from dpaudit.testing.strategies import gap_instances, loss_matrices, neighbouring_pairs

QUICK = settings(derandomize=True, deadline=None, database=None, max_examples=40)


@QUICK
@given(loss_matrices(n_actions=3, horizon=st.integers(4, 6)))
def test_matrices_have_the_shape_asked_for_and_legal_losses(losses):
    assert losses.shape in {(4, 3), (5, 3), (6, 3)}
    assert ((losses >= 0) & (losses <= 1)).all()


@pytest.mark.parametrize("change", ["round", "entry", "monotone"])
@QUICK
@given(data=st.data())
def test_pairs_differ_in_one_round_as_the_relation_allows(change, data):
    first, second = data.draw(neighbouring_pairs(change=change))
    assert (first != second).any(axis=1).sum() == 1
    dpaudit.LossSequences(first.shape[1], len(first), change=change).check(first, second)


def test_pairs_find_that_the_printed_scale_is_too_small():
    printed = dtol.RNMFTNL(noise_scale=1.0)
    first, second = find(
        neighbouring_pairs(),
        lambda pair: dpaudit.exact_epsilon(printed, *pair) > 1.01,
        settings=settings(QUICK, max_examples=500, phases=[Phase.generate]),
    )
    assert (first < second).any()
    assert (first > second).any()


@QUICK
@given(gap_instances(min_gap=0.2))
def test_instances_have_one_best_action(instance):
    best, runner_up = np.sort(instance.means)[:2]
    assert runner_up - best >= 0.2 - 1e-12


@pytest.mark.parametrize(
    ("strategy", "keywords"),
    [
        (loss_matrices, {"n_actions": 1}),
        (loss_matrices, {"horizon": 2.5}),
        (neighbouring_pairs, {"change": "row"}),
        (gap_instances, {"min_gap": 0}),
    ],
)
def test_bad_arguments_are_named(strategy, keywords):
    with pytest.raises(ValueError, match=next(iter(keywords))):
        strategy(**keywords)
