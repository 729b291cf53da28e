"""Steps that depend on earlier noisy sums, as those of gradient descent do."""

import math

import numpy as np
import pytest
from scipy import special

import dpaudit
from dpaudit import GaussianDP, Pairs, Streams


def descent(gradient, law="laplace", project=np.positive):
    def subject(rows, rng):
        points = [np.zeros(2)]
        for row in rows:
            step = gradient(row, points[-1]) + getattr(rng, law)(size=2)
            points.append(project(points[-1] - 0.3 * step))
        return np.array(points)

    return subject


def by_entries(row, point):
    return np.clip(point - row, -0.25, 0.25)


def logistic(row, point):
    return -row * special.expit(-row @ point)


def squared(row, point):
    return (row[:2] @ point - row[2]) * row[:2]


CLIPS = [
    lambda g: g * min(1, 0.5 / np.linalg.norm(g)),
    lambda g: g / max(1, np.linalg.norm(g) / 0.5),
    lambda g: 0.5 * g / np.maximum(np.linalg.norm(g), 0.5),
]
ROWS = np.array([[0.6, 0.6], [0.5, -0.5], [0.0, 0.3]])


@pytest.mark.parametrize("project", [np.positive, lambda w: w / max(1.0, np.linalg.norm(w))])
@pytest.mark.parametrize("relation", [Streams(2, 3), Pairs([(ROWS, ROWS * [[1], [-1], [1]])])])
def test_each_entry_of_a_clipped_gradient_costs_its_range(relation, project, bound):
    assert bound(descent(by_entries, project=project), relation)[0] == pytest.approx(1)


def test_a_logistic_gradient_is_no_longer_than_its_row(bound):
    assert bound(descent(logistic, "normal"), Streams(2, 3), GaussianDP(9))[0] == pytest.approx(2)


@pytest.mark.parametrize("clip", CLIPS)
@pytest.mark.parametrize(("gradient", "width"), [(squared, 3), (np.subtract, 2)])
def test_a_gradient_that_is_clipped_to_a_norm_moves_by_twice_that(gradient, width, clip, bound):
    subject = descent(lambda row, point: clip(gradient(row, point)), "normal")
    assert bound(subject, Streams(width, 3), GaussianDP(9))[0] == pytest.approx(1)


def test_each_pass_over_the_data_pays(bound):
    def subject(rows, rng):
        point = rng.normal()
        for _ in range(3):
            point -= (np.clip(point - rows, -0.5, 0.5).sum() + rng.laplace()) / len(rows)
        return point

    assert bound(subject, Streams(1, 3))[0] == pytest.approx(3)


@pytest.mark.parametrize(("epsilon", "status"), [(1, "proved"), (0.97, "refuted")])
def test_descent_gets_a_final_answer(epsilon, status):
    assert dpaudit.prove(descent(by_entries), Streams(2, 2), epsilon, rng=0).status == status


def slope(value, point):
    return np.clip(value - point, -0.5, 0.5)


def with_one_draw(x, rng):
    first = slope(x[0, 0], 0) + (noise := rng.laplace())
    return first, slope(x[1, 0], first) + noise


def with_its_own_draw_inside(x, rng):
    first, noise = slope(x[0, 0], 0) + rng.laplace(), rng.laplace()
    return first, noise - slope(noise + x[1, 0] + first / 1e9, 0)


def with_the_gradient_too(x, rng):
    gradient = slope(x[1, 0], first := slope(x[0, 0], 0) + rng.laplace())
    return first, gradient + rng.laplace(), gradient


def with_a_type(x, rng):
    gradient = min(1, max(0, x[1, 0] - slope(x[0, 0], 0) - rng.laplace(scale=1e-3)))
    return abs(gradient + rng.laplace())


def with_a_redraw(x, rng):
    gradient = slope(x[1, 0], slope(x[0, 0], 0) + rng.laplace())
    while (noisy := gradient + rng.laplace()) < 0:
        pass
    return noisy


@pytest.mark.parametrize(
    "subject",
    [with_one_draw, with_its_own_draw_inside, with_the_gradient_too, with_a_type, with_a_redraw],
)
def test_a_step_that_shows_more_than_its_sum_is_not_conditioned_on(subject, bound):
    assert bound(subject, Streams(1, 2))[0] > 100


@pytest.mark.parametrize(
    ("gradient", "least"),
    [
        (lambda g: g * min(1, 0.5 / np.linalg.norm(g[:1])), 2),
        (lambda g: g[[0, 0]] * [1, -1] * min(1, 0.5 / np.linalg.norm(g)), math.sqrt(2)),
        (lambda g: g * [1, 2] * min(1, 0.5 / np.linalg.norm(g)), 2),
        (lambda g: g / np.maximum(np.sqrt(g @ g / 4), 0.25) / 4, 1),
    ],
)
def test_a_norm_bounds_only_the_vector_that_it_is_of(gradient, least, bound):
    subject = descent(lambda row, point: gradient(row - point), "normal")
    assert bound(subject, Streams(2, 2), GaussianDP(9))[0] >= least * (1 - 1e-6)


def test_noise_may_be_drawn_beforehand_in_any_order(bound):
    def subject(rows, rng):
        point = np.zeros(2)
        for row, noise in zip(rows, rng.laplace(size=(2, len(rows))).T, strict=True):
            point = point - by_entries(row, point) - noise
        return point

    assert bound(subject, Streams(2, 3))[0] == pytest.approx(1)
