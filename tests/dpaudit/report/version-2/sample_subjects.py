"""The subjects that the reports in this folder name."""

import dpaudit


@dpaudit.batched
def gaussian(x, rng, size):
    return x + rng.normal(size=size)


def constant(x, rng):
    return 0
