from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest

import dtol
from dpaudit.study import groups, price, uniformity
from dpaudit.study.design import QUICK, TaskMapper, levelled_horizon
from dpaudit.study.profiles import TOP_LEVEL, GapProfile, ProfileSpace, search


@pytest.mark.parametrize("growth", [0.0, 0.5])
def test_the_fit_recovers_planted_exponents(growth):
    levels = product([2, 4, 8], [1, 4, 16], [0.01, 0.1], [0.001, 0.01])
    cells = pd.DataFrame(levels, columns=["n_groups", "size", "epsilon", "gap"])
    cells["n_actions"] = 1 + cells["n_groups"] * cells["size"]
    cells["regret"] = cells.eval(
        f"7 * log(n_actions) ** 2 / epsilon / gap**0.25 * n_groups**{growth}"
    )
    exponents = groups.fit_powers(cells, "regret").set_index("factor")["exponent"].to_dict()
    expected = {"log K": 2, "1/ε": 1, "1/Δ": 0.25, "number of groups": growth}
    assert exponents == pytest.approx(expected, abs=1e-9)


def test_regret_has_levelled_off_by_the_levelled_horizon():
    learner, losses = dtol.RandomPrefix(1e-3), dtol.Constant([0.25, 0.26])
    horizon = levelled_horizon(losses.means, 1e-3)
    later = dtol.expected_regret(learner, losses, 64 * horizon)
    assert dtol.expected_regret(learner, losses, horizon) == pytest.approx(later, rel=1e-4)


def test_the_spread_of_an_epoch_worked_out_on_paper():
    case = {"epsilon_over_gap": 1, "group_size": 2, "learner": "a", "epoch": 1, "group": [1, 2, 3]}
    columns = {"gap": [1, 2, 4], "open": [True, True, False], "probability": [0.3, 0.1, 0.1]}
    (row,) = uniformity.spread_by_epoch(pd.DataFrame(case | columns)).itertuples()
    assert (row.imbalance, row.cost, row.elsewhere) == pytest.approx((3, 1.8 / 1.5, 0.2))


def test_the_laws_of_the_groups_agree_with_simulated_plays():
    laws = uniformity.measure(QUICK, uniformity.UniformityCase(4, 2, "rnm-ftnl"), rng=None)
    exact = laws.pivot(index="epoch", columns="group", values="probability")
    losses = dtol.Bernoulli(dtol.doubling_gaps(4, 1 / 16, group_size=2))
    run = dtol.simulate(
        dtol.RNMFTNL(0.25), losses, 2 ** (len(exact) + 1) - 1, n_replicas=10_000, rng=0
    )
    shares = run.play_shares[1:, 1:].reshape(-1, 4, 2).sum(axis=2)
    # By Hoeffding, any of these 44 shares is off by 0.03 with probability under 2e-6.
    np.testing.assert_allclose(exact, shares, atol=0.03)


def test_the_search_climbs_a_planted_slope_and_stays_in_its_space():
    space, rng = ProfileSpace("any", range(3, 10), range(-4, 5)), np.random.default_rng(0)

    def height(profile):
        return -abs(profile.log2_ratio - 3) - np.abs(np.array(profile.levels[1:]) - 5).mean()

    winner, scores = search(lambda p: height(p) + rng.normal(scale=0.05), space, 18, 20, rng)
    assert height(winner) > max(map(height, list(scores)[:16]))
    for profile in scores:
        assert len(profile.means) in space.n_actions
        assert profile.log2_ratio in space.log2_ratios
        assert dtol.theory.smallest_gap(profile.means) == 2**-8
        assert profile.means.max() <= 1


def test_a_profile_in_words():
    assert str(GapProfile((0, 0, 1, TOP_LEVEL), log2_ratio=0)) == "2 at Δ, 1 at 1.41Δ, 1 at 128Δ"


def test_the_audited_learner_plays_the_first_rounds_of_the_simulated_one():
    losses, learner = np.random.default_rng(0).random((1000, 3)), dtol.TreeAggregation(20.0)
    first_rounds = dtol.play(learner, losses, rng=0)[:60].tolist()
    assert dtol.play(price.CalibratedTo(learner, 1000), losses[:60], rng=0).tolist() == first_rounds
    assert dtol.play(learner, losses[:60], rng=0).tolist() != first_rounds


def test_tasks_have_their_own_draws_and_the_seed_repeats_them():
    def draw(design, task, rng):
        return rng.random()

    mapper = TaskMapper(QUICK, seed=0, experiment=1)
    mappers = mapper, replace(mapper, seed=1), replace(mapper, experiment=2)
    assert len({value for each in mappers for value in each.map(draw, "ab")}) == 6
    assert mapper.map(draw, "ab") == mapper.map(draw, "ab")
