"""With `stop_early`, a gross leak falls in few runs."""

from statistics import median

import pytest

import dpaudit
import dtol
from dpaudit import auditing
from dpaudit.search.strategies import FirstRefutation


@pytest.mark.parametrize(
    ("subject", "relation"),
    [
        (lambda x, rng: x, dpaudit.Pairs([(0, 1)])),
        (lambda x, rng: sum(x), dpaudit.Records([0, 1], 10)),
        (dtol.FollowTheLeader(), dpaudit.LossSequences(4, 15)),
    ],
)
def test_a_subject_without_noise_falls_within_a_hundred_runs(subject, relation):
    results = [dpaudit.audit(subject, relation, 1.0, stop_early=True, rng=s) for s in range(5)]
    assert all(result.violated for result in results)
    assert median(result.samples for result in results) <= 100


def test_a_change_of_spread_alone_is_read_from_both_tails():
    def wider(x, rng):
        return rng.laplace(scale=1 + x)

    pair = dpaudit.Pairs([(0, 1)])
    results = [dpaudit.audit(wider, pair, 0.1, samples=4000, rng=seed) for seed in range(15)]
    assert all(result.violated for result in results)
    # One tail can look better by luck. If both win 7 times in 10, this fails once in 1,000.
    assert sum(r.witness.event(-50.0) and r.witness.event(50.0) for r in results) >= 5


def test_leading_pairs_are_raced_first(monkeypatch):
    class Led(FirstRefutation):
        def __init__(self, racer, claim, rng, leading=()):
            super().__init__(racer, claim, rng, leading=[4321])

    monkeypatch.setattr(auditing, "FirstRefutation", Led)
    pairs = dpaudit.Pairs([(i, -i) for i in range(5000)])
    result = dpaudit.audit(lambda x, rng: x == 4321, pairs, 1.0, stop_early=True, rng=0)
    assert result.violated
    assert result.samples < 300
