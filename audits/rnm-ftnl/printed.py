"""RNM-FTNL as Hu and Mehta (2024) print it."""

import dtol


def printed_scale(epsilon: float) -> dtol.RNMFTNL:
    """Laplace noise of scale 1 / epsilon: half of what a change to a whole loss vector needs."""
    return dtol.RNMFTNL(noise_scale=1 / epsilon)
