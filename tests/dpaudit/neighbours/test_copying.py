import datetime
import threading
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from dpaudit.neighbours.copying import copier
from dpaudit.neighbours.equality import same


def test_an_input_that_cannot_be_copied_is_shared_with_a_warning():
    held = {"lock": threading.Lock(), "values": [1]}
    with pytest.warns(UserWarning, match="type dict cannot be copied"):
        assert copier(held)() is held


@pytest.mark.filterwarnings("error")
def test_an_input_that_cannot_be_pickled_is_still_copied():
    held = [lambda: 0, [1]]
    copier(held)()[1].append(2)
    assert held[1] == [1]


@pytest.mark.parametrize("row", [{"sick": 1}, [1], np.ones(1), (np.ones(1), "label")])
def test_equal_rows_are_separate(row):
    first, label, second = copier([row, "a", row])()
    assert same([first, label, second], [row, "a", row])
    assert len({id(r[0] if type(r) is tuple else r) for r in (row, first, second)}) == 3


class Person:
    pass


def test_a_record_that_is_told_by_identity_stays_one():
    one, other = Person(), Person()
    rows = copier([one, other, one])()
    assert len(set(rows)) == 2
    assert one not in rows


class Weighted(np.ndarray):
    def __array_finalize__(self, other):
        self.weight = getattr(other, "weight", 1)


def test_an_array_keeps_its_attributes_and_its_order():
    array = np.zeros(1).view(Weighted)
    array.weight = 50
    assert copier({"x": array})()["x"].weight == 50
    assert copier(np.zeros((2, 2), order="F"))().flags.f_contiguous


class Histogram(Counter):
    pass


class Day(datetime.date):
    pass


@pytest.mark.parametrize("x", [Histogram(a=1), Day(2020, 1, 1), pd.DataFrame({"a": [1]})])
def test_a_copy_has_the_attributes_that_a_pickle_drops(x):
    x._weight = 9
    copy = copier(x)()
    assert copy is not x
    assert same(copy, x)
    assert copy._weight == 9


def test_a_nan_and_a_sentinel_are_still_found_in_a_row():
    mark = object()
    (row,) = copier([[np.nan, mark]])()
    assert np.nan in row
    assert mark in row


def test_a_frame_that_is_two_rows_shares_nothing():
    first, second = copier([pd.DataFrame({"a": [1]})] * 2)()
    first.iloc[0, 0] = 2
    assert second.iloc[0, 0] == 1


def test_an_array_keeps_its_byte_order():
    (array,) = copier([np.array([256], ">u2")])()
    assert array.tobytes() == b"\x01\x00"
