"""What `prove` proves, what it never does, and what that costs.

python -m benchmarks.proofs [learners] [speed] [mechanisms] [descent] [gallery]
"""

import os
import sys
from pathlib import Path
from statistics import median

import numpy as np

import dpaudit
import dtol
from benchmarks import prover_mechanisms
from dpaudit import LossSequences
from dpaudit.claim_files.planning import plan_audits
from dpaudit.claim_files.relations import build_relation
from dpaudit.subjects.loading import load_subject

GALLERY = Path(__file__).parents[1] / "audits" / "gallery"


def cpu_seconds():
    """With that of child processes."""
    return sum(os.times()[:4])


def timed(work):
    start = cpu_seconds()
    return work(), cpu_seconds() - start


def show(name, subject, neighbours, epsilon=1.0, **options):
    proof, seconds = timed(lambda: dpaudit.prove(subject, neighbours, epsilon, rng=1, **options))
    ends = f"{proof.lower:.6g} to {proof.upper:.6g}"
    print(f"{name:42} {proof.status:10} {ends:22} {proof.paths:6} paths {seconds:5.1f} s", end="")
    print(f"  {proof.reason[:70]}".rstrip(), flush=True)
    return proof.status


def learners():
    for noise in ("laplace", "exponential", "gumbel"):
        show(f"RNM-FTNL, {noise}", dtol.RNMFTNL(1.0, noise=noise), LossSequences(4, 15))
    show("RNM-FTNL at scale 1", dtol.RNMFTNL(noise_scale=1), LossSequences(4, 15), None)
    for learner, size in (
        (dtol.TreeAggregation(1.0), (2, 7)),
        (dtol.TreeAggregation(1.0, follow="hedge"), (2, 7)),
        (dtol.Elimination(1.0), (3, 15)),
        (dtol.RandomPrefix(1.0), (3, 15)),
        (dtol.Resampled(1.0), (3, 15)),
        (dtol.Dartboard(1.0), (2, 8)),
    ):
        show(f"{type(learner).__name__} {size}", learner, LossSequences(*size))
    gaussian, claim = dtol.TreeAggregation(mu=1.0), dpaudit.GaussianDP(1.0)
    show("Gaussian tree (2, 7)", gaussian, LossSequences(2, 7), None, claim=claim)


def speed():
    learner, small = dtol.RNMFTNL(1.0), LossSequences(4, 15)
    ratios = []
    for seed in range(6):  # The first warms up.
        proof, proving = timed(lambda: dpaudit.prove(learner, small, 1.0, rng=seed))  # noqa: B023
        _, counting = timed(
            lambda: dpaudit.audit(learner, small, 1.0, samples=4_000_000, trace=False)
        )
        assert proof.status == "proved"
        ratios.append((proving / counting, proving))
    print("K = 4, T = 15: a proof costs {:.2f} counts ({:.2f} s)".format(*median(ratios[1:])))
    (_, short), (_, long) = (
        timed(lambda: show(f"K = 8, T = {horizon}", learner, LossSequences(8, horizon)))  # noqa: B023
        for horizon in (127, 1023)
    )
    print(f"T = 1,023 costs {long / short:.1f} times T = 127")


def mechanisms():
    for name, subject in (prover_mechanisms.SOUND | prover_mechanisms.BROKEN).items():
        show(name, subject, prover_mechanisms.queries(subject, 5))
    for name in ("noisy max", "sparse vector", "sparse vector, on arrays"):
        subject = prover_mechanisms.SOUND[name]
        show(f"{name}, 25 queries", subject, prover_mechanisms.queries(subject, 25))


def least_squares(sigma):
    """One pass of gradient descent. Two gradients of norm 1/2 differ by 1, so mu is 1 / sigma."""

    def fit(rows, rng):
        weights = np.zeros(rows.shape[1] - 1)
        for row in rows:
            gradient = (row[:-1] @ weights - row[-1]) * row[:-1]
            gradient = gradient / max(1.0, 2 * np.linalg.norm(gradient))
            weights = weights - 0.3 * (gradient + rng.normal(scale=sigma, size=len(weights)))
        return weights

    return fit


def descent():
    for horizon, sigma in ((4, 1.0), (16, 1.0), (64, 1.0), (4, 0.97)):
        name, rows = f"Descent, T = {horizon}, sigma = {sigma}", dpaudit.Streams(4, horizon)
        show(name, least_squares(sigma), rows, None, claim=dpaudit.GaussianDP(1.0))


def gallery():
    statuses = {True: [], False: []}
    for planned in plan_audits([GALLERY]):
        subject = load_subject(planned.source, planned.guarantee)
        status = show(planned.name, subject, build_relation(planned.source.neighbours))
        statuses[planned.name.endswith("-twin")].append(status)
    for is_sound, found in statuses.items():
        counts = {status: found.count(status) for status in sorted(set(found))}
        print("Sound twins:" if is_sound else "Broken:", counts)


if __name__ == "__main__":
    for section in sys.argv[1:] or ("learners", "speed", "mechanisms", "descent", "gallery"):
        globals()[section]()
