"""The user's code that the stored claims and reports name."""

import numpy as np

import dpaudit

BITS = dpaudit.Pairs([(0, 1)])


@dpaudit.batched
def noisy_sum(x, rng, size, scale=0.25):
    return np.sum(x) + rng.laplace(scale=scale, size=size)


def is_large(output):
    return output > 0.5


def interrupted(x, rng):
    raise KeyboardInterrupt


class Steps:
    """A relation with only the two methods that the protocol asks for."""

    def __init__(self, step=1):
        self.step = step

    def propose(self, rng):
        yield 0, self.step

    def check(self, first, second):
        if abs(first - second) > self.step:
            raise ValueError("too far apart")
