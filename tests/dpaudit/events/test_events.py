"""An event is a fixed set of outputs: the same in any batch, and after a trip through JSON."""

import datetime
import enum
import json
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from dpaudit.events import features
from dpaudit.events.codec import event_from_json, event_to_json
from dpaudit.events.event import AllOf, Among, Interval, Reading, Scored
from dpaudit.events.given import as_event
from dpaudit.online.actions import as_actions
from dpaudit.outputs.objects import as_batch
from dpaudit.outputs.parts import Part

quick = settings(derandomize=True, deadline=None, database=None, max_examples=120)


def tuples_of(elements, least=1):
    return st.lists(elements, min_size=least, max_size=3).map(tuple)


numbers = st.sampled_from([0.0, 1.0, 2.0, -1.0, 0.1, 255.0, 1e300, math.nextafter(1, 2)])
ends = st.none() | numbers | st.just(math.inf)
paths = [(), (0,), (1,), (2,), (0, 0), (1, 0), ("'a'",), ("'a'", 0), ("1",), ("(0, 1)",)]
aspects = ["value", "length", "symbol", "grain", "last digits"]
PARTS = [Part(path, aspect) for path in paths for aspect in aspects]
ROUNDS = [Part((t,), "action") for t in range(3)]
parts = st.sampled_from([Part(path) for path in paths[:4]] + ROUNDS) | st.sampled_from(PARTS)
any_feature = st.one_of(
    parts,
    st.builds(features.Linear, st.tuples(parts, parts), st.tuples(numbers, numbers)),
    st.builds(features.Extreme, tuples_of(parts), st.booleans()),
    st.builds(features.Distance, tuples_of(parts), numbers),
    st.builds(features.Product, st.tuples(parts, parts), st.tuples(numbers, numbers)),
    st.builds(features.Remainder, parts, st.integers(2, 5)),
    st.builds(features.Tally, tuples_of(parts), ends, ends),
    st.builds(features.Switches, tuples_of(parts, 2)),
    st.builds(features.Pattern, tuples_of(parts)),
)
conditions = st.builds(Interval, any_feature, ends, ends) | st.builds(
    Among, any_feature, tuples_of(ends), st.booleans()
)
events = st.one_of(
    conditions,
    st.builds(AllOf, tuples_of(conditions)),
    st.builds(Scored, tuples_of(st.tuples(st.integers(-3, 3), conditions)), ends, ends),
)


class Level(enum.IntEnum):
    HIGH = 2


class Index:
    def __index__(self):
        return 1

    def __repr__(self):
        return "Index()"


# Each family makes one array alone, or none, and another kind of batch when mixed with the rest.
FAMILIES = [
    [0, 1, 2, 255],
    [True, False],
    [0.1, -1.0, math.nan, math.inf, 1e300],
    [np.float32(0.1), np.float32(1)],
    [[0, 1, 2], [2, 2, 0], (1, 1, 1)],
    [np.array([255, 0, 2], dtype=np.uint8), np.array([1, 255, 255], dtype=np.uint8)],
    [np.array([-128, 127, 0], dtype=np.int8), np.array([True, False, True])],
    [np.array([0.1, math.nan, -math.inf]), [1e300, 1e300, 0.0]],
    [np.eye(2), [[0, 1], [2, 255]]],
    [[], [1], [[1], 2], [None, "a", 1]],
    [None, "", "a", "n = 1.5", b"\x01\xff", 10**30],
    [[Level.HIGH, 1], [Index(), 0]],
    [[Level.HIGH, 0.5], [np.float32(2), np.True_]],
    [[pd.Series([1, 2]), [0, 1]]],
    [{1: 0.5}, {1.0: 2}, {True: 3}, {(0.0, 1): 1}, {(False, 1.0): 2}],
    [{"a": 1}, {"a": [2]}, {"b": 0, "a": None}, {1, 2}, {}],
]


def verdicts(event, batch):
    return event.hits(Reading(batch)).tolist()


@quick
@given(events, st.lists(st.sampled_from(FAMILIES), min_size=1, max_size=3))
@example(Interval(Part(), None, 0.1), [[np.float32(0.1), 0.5]])
def test_the_verdict_on_an_output_does_not_depend_on_its_batch(event, families):
    outputs = [output for family in families for output in family]
    assert verdicts(event, as_batch(outputs)) == [event(output) for output in outputs]


@pytest.mark.parametrize("family", [*FAMILIES, [2**60 + 1]], ids=lambda family: repr(family[0]))
def test_no_part_of_an_output_depends_on_its_batch(family):
    def read(outputs):
        return as_batch(outputs).read_all((*PARTS, *ROUNDS)).astype(float)

    alone = np.hstack([read([output]) for output in family])
    for others in [[], *FAMILIES]:
        together = read([*others, *family])[:, len(others) :]
        np.testing.assert_array_equal(together, alone, err_msg=f"beside {others}")


@quick
@given(events)
def test_sequences_read_alike_as_actions_and_as_numbers(event):
    sequences = np.array([[0, 0, 1], [2, 2, 2], [1, 1, 0], [0, 0, 2]])
    plain = as_batch(sequences)
    actions = as_actions(plain, horizon=3, n_actions=3)
    assert verdicts(event, actions) == verdicts(event, actions.merged()) == verdicts(event, plain)


@quick
@given(events)
def test_an_event_survives_strict_json(event):
    restored = event_from_json(json.loads(json.dumps(event_to_json(event), allow_nan=False)))
    assert restored == event
    assert str(restored) == str(event)


@pytest.mark.parametrize("text", ["1", "1.0", "True"])
def test_any_spelling_of_a_key_reads_its_value(text):
    event = Interval(Part((text,)), 5, None)
    assert verdicts(event, as_batch([{1: 6}, {1.0: 7}, {True: 4}, {"1": 9}])) == [1, 1, 0, 0]


def test_a_key_that_is_no_literal_is_found_by_its_text():
    day = datetime.date(2024, 2, 29)
    event = Interval(Part((repr(day),)), 5, None)
    assert verdicts(event, as_batch([{"a": 9}, {day: 6}, {day: 4}])) == [False, True, False]


def test_a_predicate_is_stored_by_name_and_must_be_given_again():
    stored = event_to_json(as_event(math.isnan))
    assert stored == {"kind": "user", "name": "isnan"}
    assert event_from_json(stored, math.isnan)(math.nan)
    with pytest.raises(ValueError, match="isnan"):
        event_from_json(stored)


INTERVAL = {"kind": "interval", "feature": {"kind": "part"}, "low": 0, "high": None}


@pytest.mark.parametrize(
    "data",
    [
        None,
        {},
        {"kind": "sphere"},
        INTERVAL | {"low": "small"},
        INTERVAL | {"colour": "red"},
        INTERVAL | {"feature": {"kind": "part", "aspect": "smell"}},
    ],
)
def test_a_malformed_event_is_refused(data):
    assert event_from_json(INTERVAL) == Interval(Part(), 0, None)
    with pytest.raises(ValueError, match="malformed"):
        event_from_json(data)
