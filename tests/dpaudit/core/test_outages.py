"""What did not run is no evidence of privacy."""

from itertools import count

import pytest

import dpaudit

BITS = dpaudit.Pairs([(0, 1)])


def failing(start, stop, scale):
    calls = count()

    def subject(x, rng):
        if start <= next(calls) < stop:
            raise ConnectionError("the server went away")
        return x + rng.laplace(scale=scale)

    return subject


@pytest.mark.parametrize(
    ("start", "stop", "scale"),
    [(300, 10**9, 0.01), (300, 10**9, 1), (7000, 10**9, 1), (9900, 10**9, 1), (6000, 8000, 1)],
)
def test_a_subject_that_stops_working_gets_no_verdict(start, stop, scale):
    with pytest.raises(dpaudit.SubjectError, match=r"(?s)stopped working.*the server went away"):
        dpaudit.audit(failing(start, stop, scale), BITS, 1.0, samples=10_000, rng=0)


@pytest.mark.parametrize("stop_early", [False, True])
@pytest.mark.parametrize(("rates", "violated"), [((0.95, 0.95), False), ((1, 0), True)])
def test_exceptions_that_come_by_chance_or_by_input_are_outcomes(rates, violated, stop_early):
    def subject(x, rng):
        if rng.random() < rates[x]:
            raise ValueError("not today")
        return 0

    options = {"samples": 5000, "alpha": 1e-4, "stop_early": stop_early, "rng": 0}
    assert dpaudit.audit(subject, BITS, 1.0, **options).violated == violated
