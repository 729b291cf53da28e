"""The private learners that have no exact law, audited beside a twin with too little noise.

A learner and its twin get the same pairs and runs, so the twin's refutation shows that the pass
means something. The pairs are listed, since the search needs millions of runs to find them.
"""

import numpy as np

import dpaudit
import dtol

# The most that a sound learner risks of failing.
ALPHA = 1e-4


def reversed_round(n_actions, horizon, rounds):
    """Action 0 alone loses in `rounds`, and in one input the first of those is reversed."""
    second = np.zeros((horizon, n_actions))
    second[rounds, 0] = 1
    first = second.copy()
    first[rounds[0]] = 1 - first[rounds[0]]
    return first, second


def audit(learner, pairs, epsilon, samples):
    neighbours = dpaudit.Pairs(pairs)
    return dpaudit.audit(learner, neighbours, epsilon, alpha=ALPHA, samples=samples, rng=0)


def test_the_tree_passes_and_fails_with_k_left_out_of_its_scale():
    # Round 0 lies in a node at each of the h = 4 levels.
    claim = [reversed_round(8, 9, [0])], 3.0, 600_000
    assert not audit(dtol.TreeAggregation(epsilon=3.0), *claim).violated
    assert audit(dtol.TreeAggregation(noise_scale=4 / 3), *claim).violated


def test_the_gaussian_tree_passes_and_fails_with_k_left_out_of_its_deviation():
    neighbours = dpaudit.Pairs([reversed_round(8, 9, [0])])
    claim = {"claim": dpaudit.GaussianDP(1.0), "alpha": ALPHA, "samples": 30_000, "rng": 0}
    assert not dpaudit.audit(dtol.TreeAggregation(mu=1.0), neighbours, **claim).violated
    twin = dtol.TreeAggregation(noise="gaussian", noise_scale=2.0)
    assert dpaudit.audit(twin, neighbours, **claim).violated


def test_the_dartboard_passes_and_fails_when_calibrated_to_eight_times_the_claim():
    # Its bound is loose, so short runs refute only a gross error.
    claim = [reversed_round(4, 16, [0])], 1.0, 1_000_000
    assert not audit(dtol.Dartboard(epsilon=1.0), *claim).violated
    assert audit(dtol.Dartboard(epsilon=8.0), *claim).violated


def test_elimination_passes_and_fails_with_the_survivors_left_out_of_its_scale():
    # It leaks only when an action is about to be dropped. After the epoch of rounds 127 to 254,
    # that is at a lag of about 68 for the twin, and of 115 for the sound learner. The loss is
    # largest a little past that lag, where the action seldom survives.
    pairs = [reversed_round(4, 270, range(127, 127 + lag)) for lag in (70, 115)]
    claim = pairs, 1.25, 30_000
    sound = audit(dtol.Elimination(epsilon=1.25), *claim)
    assert not sound.violated
    assert sound.epsilon_lower > 0, "a pass says nothing on pairs that the learner ignores"
    assert audit(dtol.Elimination(noise_scale=1 / 1.25), *claim).violated
