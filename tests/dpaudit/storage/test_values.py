import collections
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

from dpaudit.storage import values
from dpaudit.storage.documents import document_text

_HASHABLE = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.text(st.characters(), max_size=4),
    st.sampled_from(["$tuple", "$repr"]),
    st.binary(max_size=4),
    st.complex_numbers(),
)
_ARRAYS = npst.arrays(
    st.sampled_from(["bool", "uint8", "int64", "uint64", "float32", "float64", "c16", "U3", "S3"]),
    npst.array_shapes(min_dims=0, min_side=0, max_side=3),
)
_VALUES = st.recursive(
    _HASHABLE | _ARRAYS | st.frozensets(st.integers(0, 5)),
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.tuples(inner, inner),
        st.dictionaries(_HASHABLE, inner, max_size=3),
    ),
    max_leaves=6,
)


def _round_trip(value):
    text = document_text(values.to_json(value))
    return values.from_json(json.loads(text, parse_constant=pytest.fail))


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(_VALUES)
def test_a_value_comes_back_with_its_types_through_strict_json(value):
    with np.printoptions(floatmode="unique"):
        assert repr(_round_trip(value)) == repr(value)


@pytest.mark.parametrize(
    "value",
    [np.float32(0.1), np.int8(-3), np.True_, {1}, bytearray(b"\x80"), np.array([None, (1,)], "O")],
    ids=repr,
)
def test_scalars_and_rarer_containers_keep_their_types(value):
    assert repr(_round_trip(value)) == repr(value)


def test_what_would_come_back_as_something_else_is_refused():
    loop = []
    loop.append(loop)
    for value in [object(), collections.Counter("ab"), np.ma.array([1]), np.zeros(1, "i,i"), loop]:
        with pytest.raises(values.UnstorableError):
            values.to_json([value])


@pytest.mark.parametrize(
    "data",
    [{"$pickle": "80"}, {"$bytes": 3}, {"$array": [1]}, {"$dict": [[[], 1]]}, {"$scalar": 1}],
    ids=str,
)
def test_malformed_data_is_a_value_error(data):
    with pytest.raises(ValueError, match="stored"):
        values.from_json(data)
