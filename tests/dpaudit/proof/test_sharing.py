"""What a call shares with another: a row, an array, an object or the subject's own state."""

import math
import threading
from dataclasses import make_dataclass
from operator import attrgetter, itemgetter

import numpy as np
import pandas as pd
import pytest

from dpaudit import Pairs, Records, Vectors, batched, prove

ZEROS = np.zeros(1)


def test_an_edit_of_one_record_leaves_its_equals(bound):
    def squared(rows, rng):
        return sum(row.pop("sick") for row in rows) ** 2 + rng.laplace()

    def summed_in_place(rows, rng):
        total = rows[0]
        for row in rows[1:]:
            total += row
        return total + rng.laplace(size=1)

    assert bound(squared, Records([{"sick": 0}, {"sick": 1}], 3))[0] == pytest.approx(5)
    bits = Records([np.zeros(1), np.ones(1)], 3, change="replace")
    assert bound(summed_in_place, bits)[0] == pytest.approx(1)


class ShortAtFirst:
    def __call__(self, x, rng):
        scale = 0.5 + 0.5 * hasattr(self, "last")
        self.last = bool(np.sum(x) + rng.laplace(scale=scale) > 0.5)
        return self.last


@pytest.mark.parametrize("relation", [Vectors(1), Pairs([(0, 1)])])
def test_the_first_call_counts_too(relation, bound):
    assert bound(ShortAtFirst(), relation)[0] >= 2


class Holder:
    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return self.values


@pytest.mark.parametrize(
    "same_array",
    [
        lambda held: np.add(ZEROS, ZEROS, out=tuple(held)),
        lambda held: np.asarray(Holder(held[0])),
        lambda held: np.fromfunction(lambda i: held[0], (1,)),
    ],
)
def test_an_array_that_is_held_elsewhere_is_not_copied(same_array, bound):
    def subject(x, rng):
        held = [ZEROS.copy()]
        same_array(held)[0] = 1e-9 * x[0]
        return x[0] + rng.laplace(), held

    assert subject(np.ones(1), np.random.default_rng(0))[1][0] == 1e-9
    assert bound(subject, Vectors(1))[0] == math.inf


def test_inputs_that_pickle_alike_have_their_own_laws():
    yes, no = object(), object()

    def subject(x, rng):
        return 5 * x.count(yes) + 0.5 * len(x) + rng.laplace()

    assert prove(subject, Pairs([([], [no]), ([no], [yes])]), epsilon=1, rng=0).status == "refuted"


class Category:
    pass


def test_a_record_that_the_subject_holds_is_not_taken_for_its_copy(bound):
    sick, well = Category(), Category()
    value, reason = bound(
        lambda x, rng: (len(x) + rng.laplace(), x.count(sick)), Records([sick, well], 1)
    )
    assert value == math.inf
    assert "gets a copy" in reason
    assert bound(lambda x, rng: len(x) + rng.laplace(), Records([sick], 1))[0] == pytest.approx(1)


class Row:
    def __init__(self, value=0, group=None):
        self.value, self.group = value, group

    def weight(self):
        return WEIGHTS.get(self.group, 1)


HEAVY = Category()
WEIGHTS = {HEAVY: 50}


def test_an_edit_of_a_record_that_is_in_two_rows_is_refused(bound):
    def subject(rows, rng):
        for row in rows:
            row.value /= 2
        return sum(row.value for row in rows) ** 2 + rng.laplace()

    class Local(Row):
        """It cannot be pickled."""

    value, reason = bound(subject, Records([Local(0), Local(1)], 3))
    assert value == math.inf
    assert "one object in several rows" in reason


@pytest.mark.parametrize(
    ("weigh", "row"),
    [
        (lambda row: row.weight(), Row(group=HEAVY)),
        (lambda row: WEIGHTS.get(row[1], 1), (lambda: "It cannot be pickled.", HEAVY)),
    ],
)
def test_a_held_object_is_found_in_any_input(weigh, row, bound):
    assert weigh(row) == 50
    subject = lambda rows, rng: sum(map(weigh, rows)) + rng.laplace()  # noqa: E731
    assert bound(subject, Records([row], 1))[0] >= 50


def test_the_labels_of_a_batch_are_not_passed_over(bound):
    @batched
    def subject(bit, rng, size):
        return pd.Series(np.where(rng.choice(2, size, p=[0.4, 0.6]), bit, 1 - bit), name=bit)

    assert bound(subject, Pairs([(0, 1)]))[0] == math.inf


@pytest.mark.filterwarnings("ignore:An input of type")
def test_an_input_that_cannot_be_sent_is_undecided():
    pairs = Pairs([([0, threading.Lock()], [2, threading.Lock()])])
    proof = prove(lambda x, rng: x[0] + rng.laplace(), pairs, epsilon=1, rng=0)
    assert proof.status == "undecided"
    assert "cannot be pickled" in proof.reason


@pytest.mark.parametrize(
    ("row", "user_of"),
    [(dict, itemgetter("user")), (make_dataclass("Visit", ["user"]), attrgetter("user"))],
)
def test_the_user_of_several_rows_stays_one(row, user_of, bound):
    def subject(rows, rng):
        return len(set(map(user_of, rows))) + rng.laplace()

    rows = [row(user=Category())]
    assert bound(subject, Pairs([(rows, rows * 3)]))[0] == 0
