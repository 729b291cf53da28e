import threading

import pytest

from dpaudit.neighbours.copying import copier


def test_an_input_that_cannot_be_copied_is_shared_with_a_warning():
    held = {"lock": threading.Lock(), "values": [1]}
    with pytest.warns(UserWarning, match="type dict cannot be copied"):
        assert copier(held)() is held


@pytest.mark.filterwarnings("error")
def test_an_input_that_cannot_be_pickled_is_still_copied():
    held = [lambda: 0, [1]]
    copier(held)()[1].append(2)
    assert held[1] == [1]
