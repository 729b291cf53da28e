"""A wrong model of an array is seen, though it is given zeros on nearly every input."""

import math
from operator import itemgetter

import numpy as np
import pytest

from dpaudit import Pairs, Vectors
from dpaudit.tracing.intercept import overrides
from dpaudit.tracing.record.mirroring import Mirror
from dpaudit.tracing.symbolic import arrays, functions, ufuncs


def spike(value):
    """Far from 0 only near 0.61, and with no kink at which a plain run would aim."""
    return np.tanh(1e6 * (value - 0.61)) - np.tanh(1e6 * (value - 0.6101))


def hiding(step):
    def subject(x, rng):
        cells = np.zeros(3)
        cells[0] = spike(x[0])
        return x[0] + rng.laplace() + step(cells)

    return subject


def sum_that_skips(patch):
    patch.setitem(ufuncs._AT_ONCE, np.add, itemgetter(2))


def maximum_that_skips(patch):
    patch.setitem(ufuncs._AT_ONCE, np.maximum, itemgetter(2))


def roll_that_keeps(patch):
    patch.setitem(functions.MOVING, np.roll, functions.MOVING[np.tile])


def copy_that_is_lost(patch):
    patch.setitem(functions.MOVING, np.copyto, lambda dst, src: None)


def builtin_that_skips(patch):
    patch.setattr(overrides, "total", lambda cells: 0.0)


def store_that_is_lost(patch):
    patch.setattr(arrays, "chosen", lambda conditions, new, old: 0.0)


def after_a_store(cells):
    (other := np.zeros(3))[cells > 1] = 5.0
    return other[0]


def after_a_copy(cells):
    np.copyto(other := np.zeros(3), cells)
    return other[0]


@pytest.mark.parametrize(
    ("step", "plant"),
    [
        (np.sum, sum_that_skips),
        (lambda cells: np.sum(cells > 1), sum_that_skips),
        (np.max, maximum_that_skips),
        (lambda cells: np.roll(cells, 1)[1], roll_that_keeps),
        (lambda cells: np.roll(cells.flat, 1)[1], roll_that_keeps),
        (after_a_copy, copy_that_is_lost),
        (after_a_store, store_that_is_lost),
        (lambda cells: math.fsum(list(cells)), builtin_that_skips),
    ],
)
def test_a_planted_fault_is_seen_by_the_mirror_alone(step, plant, bound, monkeypatch):
    assert bound(hiding(step), Vectors(1))[0] > 1.5
    plant(monkeypatch)
    value, reason = bound(hiding(step), Vectors(1))
    assert value == math.inf
    assert "another on plain numbers" in reason
    monkeypatch.setattr(Mirror, "_images", lambda *_: [])
    assert bound(hiding(step), Vectors(1)) == (pytest.approx(1), "")


def test_a_planted_fault_is_seen_on_a_path_that_no_plain_run_reaches(bound, monkeypatch):
    def subject(x, rng):
        is_rare = int(np.cos(1000 * rng.laplace()) > 0.9999999)
        cells = np.array([x[0] + rng.laplace(), x[0]])
        return [np.flip, np.roll][is_rare](cells, *[1] * is_rare)[1 - is_rare]

    assert bound(subject, Vectors(1))[0] == math.inf
    roll_that_keeps(monkeypatch)
    assert "another on plain numbers" in bound(subject, Vectors(1))[1]
    monkeypatch.setattr(Mirror, "_images", lambda *_: [])
    assert bound(subject, Vectors(1)) == (pytest.approx(1), "")


def by_strides(cells):
    (wide := np.zeros(6))[1] = cells[0]
    wide[::2] = wide[:3]
    return wide[4]


def by_a_mask(cells):
    (wide := np.zeros(4))[0] = cells[0]
    wide[np.array([False, True, False, True])] = wide[:2]
    return wide[3]


def by_a_copy_within(cells):
    (wide := np.zeros(6))[1] = cells[0]
    np.copyto(wide[::2], wide[:3])
    return wide[4]


def by_a_reduction(cells):
    (cube := np.zeros((2, 2, 2)))[0, 1, 0] = cells[0]
    return np.add.reduce(cube.T, axis=0).ravel("K")[1]


def by_a_cast(cells):
    return np.broadcast_to(cells[:2], (2, 2)).astype(float).ravel("K")[1]


def by_joining_within(cells):
    (pair := np.zeros(2))[1] = cells[0]
    return np.concatenate([pair[1:], pair[:1]], out=pair)[1]


def by_repeating_through_flat(cells):
    (wide := np.zeros(4)).flat[np.array([[0, 1], [2, 3]])] = cells[0] * np.array([[0.0], [1.0]])
    return wide[1]


def by_halving_a_count(cells):
    before = (counts := (cells > 1).astype(int))[0]
    np.divide.at(counts, [0], 2)
    return before - 2 * counts[0]


@pytest.mark.parametrize(
    "step",
    [
        by_strides,
        by_a_mask,
        by_a_copy_within,
        by_a_reduction,
        by_a_cast,
        by_halving_a_count,
        by_joining_within,
        by_repeating_through_flat,
    ],
)
def test_an_edit_or_a_layout_is_modelled_or_refused(step, bound, monkeypatch):
    assert step(np.array([2.0, 0.0, 0.0]))
    monkeypatch.setattr(Mirror, "_images", lambda *_: [])
    assert bound(hiding(step), Vectors(1))[0] > 1.5


def shifted(y):
    y[1:] = y[:-1]
    y[:] = y[::-1]
    y[[0, 1]] = y[[1, 0]]
    return y


def cleared(y):
    flags = y > 0
    flags[flags] = False
    return y, flags


@pytest.mark.parametrize(
    "process",
    [
        shifted,
        cleared,
        lambda y: np.log(np.exp(y) / np.exp(y).sum()),
        lambda y: np.maximum(np.array([y[0], np.maximum(y[0], 0)]), 0),
        lambda y: np.cumsum(np.outer(y, [1, 2]).T, axis=1),
        lambda y: np.mean(y > 0) >= 1,
        lambda y: y * (y == y.max()),
        lambda y: y[:1] > 0 if y[0] > 0 else y[0] > 0,
        lambda y: np.sqrt(y[0]) if y[0] > 0 else 0.0,
    ],
)
@pytest.mark.parametrize("relation", [Vectors(3), Pairs([(np.zeros(3), np.eye(3)[0])])])
def test_the_mirror_faults_no_right_model(process, relation, bound):
    value, reason = bound(lambda x, rng: process(x + rng.laplace(size=3)), relation)
    assert value == pytest.approx(1), reason


def test_a_permutation_has_numpys_order_in_memory(bound):
    def subject(x, rng):
        second = rng.permutation(np.array([[0, 0], [1, 1]]), axis=1).ravel("K")[1]
        return x[0] + rng.laplace(scale=1 / (1 + second))

    second = np.random.default_rng(0).permutation([[0, 0], [1, 1]], axis=1).ravel("K")[1]
    assert bound(subject, Vectors(1))[0] == pytest.approx(1 + second)
