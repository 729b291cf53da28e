import numpy as np
from statsmodels.datasets import randhie

import dtol
from dtol.environments.randhie import RANDHIE_RULES


def test_each_column_is_the_mistakes_of_its_named_rule():
    records = randhie.load_pandas().data
    losses = dtol.randhie_losses()
    assert losses.shape == (20_190, 34)
    for column, rule in zip(losses.T, RANDHIE_RULES, strict=True):
        np.testing.assert_array_equal(column, records.eval(f"({rule}) != (mdvis > 0)"))


def test_no_two_rules_are_the_same_action():
    assert len(np.unique(dtol.randhie_losses().mean(axis=0))) == 34
