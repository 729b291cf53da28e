"""A witness is cut down before the count that reports it."""

import numpy as np
import pytest

import dpaudit
import dtol

OPTIONS = {"alpha": 1e-6, "samples": 100_000, "rng": 0}


@pytest.mark.parametrize("stop_early", [False, True])
def test_a_long_witness_is_cut_to_few_rounds_that_still_violate(stop_early):
    learner, relation = dtol.RNMFTNL(noise_scale=0.5), dpaudit.LossSequences(3, 100)
    result = dpaudit.audit(learner, relation, 1.0, stop_early=stop_early, **OPTIONS)
    first, second = result.witness.first, result.witness.second
    assert result.violated
    assert len(first) <= 16
    relation.check(first, second)
    assert result.epsilon_lower <= dpaudit.exact_epsilon(learner, first, second)


def test_a_subject_that_is_sound_at_its_horizon_is_not_accused_on_fewer_rounds():
    def calibrated(losses, rng, size):
        return losses[0, 0] + rng.laplace(scale=1.0 if len(losses) == 6 else 0.01, size=size)

    result = dpaudit.audit(dpaudit.batched(calibrated), dpaudit.LossSequences(2, 6), 1.0, **OPTIONS)
    assert not result.violated
    assert len(result.witness.first) == 6


def test_a_users_own_losses_are_kept_whole():
    losses = np.random.default_rng(0).random((7, 3))
    relation = dpaudit.LossSequences(3, 7, around=losses)
    result = dpaudit.audit(dtol.RNMFTNL(noise_scale=0.3), relation, 1.0, **OPTIONS)
    assert result.violated
    assert result.holds_user_data
    assert np.count_nonzero((result.witness.first != losses).any(axis=1)) <= 1


def test_records_that_play_no_part_are_dropped():
    total = dpaudit.batched(lambda x, rng, size: sum(x) + rng.laplace(size=size))
    result = dpaudit.audit(total, dpaudit.Records([0, 3], 50), 1.0, stop_early=True, **OPTIONS)
    assert result.violated
    assert sorted([result.witness.first, result.witness.second]) == [[], [3]]
