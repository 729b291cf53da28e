"""RNM-FTNL on Bernoulli-resampled losses."""

from dataclasses import dataclass

from dtol.learners.rnm_ftnl import RNMFTNL


@dataclass(frozen=True, repr=False)
class Resampled(RNMFTNL):
    """RNM-FTNL after each loss is replaced by a Bernoulli draw of that mean (Wu and Wang).

    Privacy: couple the draws of all unchanged rounds. Whatever is drawn in the changed round, the
    resampled sequences are neighbours, on which RNM-FTNL is `2 / scale`-DP; a mixture of such
    pairs keeps the bound. Losses of 0 and 1 pass unchanged, so resampling saves no noise.
    """

    window = "resampled"
