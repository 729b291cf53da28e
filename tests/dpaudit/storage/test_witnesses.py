import json
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import dpaudit
from dpaudit.events.event import Among
from dpaudit.outputs.parts import Part
from dpaudit.storage import load_witness, save_witness

EVENT = Among(Part((1,), "value"), (0,))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "witness.json"


def test_a_loss_matrix_is_plain_lists_with_a_row_a_line(path):
    first, second = np.array([[0.0, 1.0], [1.0, 0.0]]), np.array([[0.1, -0.0], [1.0, 0.0]])
    save_witness(dpaudit.Witness(first, second, EVENT, (("Round 0", "differs"),)), path)
    assert json.loads(path.read_text())["witness"]["first"] == [[0, 1], [1, 0]]
    assert "\n      [0, 1],\n      [1, 0]\n" in path.read_text()
    loaded = load_witness(path, None)
    assert (loaded.first.tobytes(), loaded.second.tobytes()) == (first.tobytes(), second.tobytes())
    assert (loaded.event, loaded.words) == (EVENT, (("Round 0", "differs"),))


def test_a_long_matrix_is_stored_once(path):
    first = np.random.default_rng(0).integers(2, size=(20190, 34)).astype(float)
    second = first.copy()
    second[777] = 0.25
    save_witness(dpaudit.Witness(first, second, EVENT), path)
    assert path.stat().st_size < 2.5 * first.size
    loaded = load_witness(path, None)
    np.testing.assert_array_equal(loaded.first, first, strict=True)
    np.testing.assert_array_equal(loaded.second, second, strict=True)


def test_inputs_that_json_cannot_hold_are_found_by_their_place(path):
    pairs = [(Fraction(0), Fraction(1)), (Fraction(1, 3), Fraction(2, 3))]
    save_witness(dpaudit.Witness(*reversed(pairs[1]), EVENT, place=(1, True)), path)
    loaded = load_witness(path, dpaudit.Pairs(pairs))
    assert (loaded.first, loaded.second) == (Fraction(2, 3), Fraction(1, 3))
    with pytest.raises(ValueError, match=r"witness\.json"):
        load_witness(path, dpaudit.Pairs(pairs[:1]))


def test_such_inputs_without_a_place_are_refused_before_writing(path):
    with pytest.raises(ValueError, match="JSON cannot hold"):
        save_witness(dpaudit.Witness(Fraction(0), Fraction(1), EVENT), path)
    assert not path.exists()


def test_the_first_format_still_opens():
    witness = load_witness(Path(__file__).with_name("witness-v1.json"), None)
    assert witness.first.tolist() == [[0, 1], [1, 0], [0, 0], [0, 0]]
    assert witness.second[0].tolist() == [1, 0]
    assert witness.event([1, 1, 1, 0])
    assert not witness.event([0, 0, 0, 1])


def test_a_pair_that_rounding_let_through_opens_as_a_legal_one(path):
    vectors, zeros = dpaudit.Vectors(10), np.zeros(10)
    save_witness(dpaudit.Witness(np.full(10, 0.1), zeros, EVENT), path)
    with pytest.raises(ValueError, match="just over 1"):
        vectors.check(np.full(10, 0.1), zeros)
    loaded = load_witness(path, vectors)
    vectors.check(loaded.first, loaded.second)
    np.testing.assert_allclose([loaded.first, loaded.second], [zeros + 0.1, zeros], rtol=1e-15)
    save_witness(dpaudit.Witness(np.full(10, 0.2), zeros, EVENT), path)
    assert load_witness(path, vectors).first.tolist() == [0.2] * 10


def test_the_second_format_holds_frames():
    witness = load_witness(Path(__file__).with_name("witness-v2.json"), None)
    assert witness.first.age.isna().tolist() == [False, True]
    assert witness.second.age.tolist() == [30]
    assert witness.second.city.cat.categories.tolist() == ["Oslo", "Rome"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not JSON"),
        ("[1]", "no valid format_version"),
        ('{"format_version": 3}', "newer"),
        ('{"format_version": 1}', "malformed"),
        ('{"format_version": 1, "witness": 3}', "malformed"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(path, text, message):
    path.write_text(text)
    with pytest.raises(ValueError, match=message):
        load_witness(path, None)
