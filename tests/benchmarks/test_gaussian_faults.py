"""By their ledgers, the sound subjects spend just their claim, and the mistakes more."""

import pytest

import dpaudit
from benchmarks.gaussian_faults import MISTAKES


@pytest.mark.parametrize(
    ("name", "mu"),
    [
        ("Gradient descent with half its noise, all iterates", 2),
        ("A tree counter one level short", (5 / 4) ** 0.5),
        ("A variance used as the standard deviation", 1 / 0.8),
        ("10% too little noise, under zCDP", 1 / 0.9),
        ("Three rounds against noise for two, Gaussian totals", 3 / 2),
    ],
)
def test_the_mistake_is_as_large_as_it_is_meant_to_be(name, mu):
    case = MISTAKES[name]
    options = {"pairs": 10, "rng": 0, **case.claimed}
    assert dpaudit.trace(case.sound, case.neighbours, **options).mu == pytest.approx(1, rel=0.02)
    assert dpaudit.trace(case.faulty, case.neighbours, **options).mu == pytest.approx(mu, rel=0.02)
