"""The gallery's controls are what they say, shown without the auditor by witnesses from paper."""

import importlib
import tomllib
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import beta

GALLERY = Path(__file__).parents[2] / "audits" / "gallery"
ERROR_RATE = 1e-4


def reversal(changed, action, behind=()):
    """In round `changed` only `action` wins, or only it loses; it also loses rounds `behind`."""

    def build(first, second):
        first[list(behind), action] = second[list(behind), action] = 1
        first[changed] = 1
        first[changed, action], second[changed, action] = 0, 1

    return build


def one_entry(changed, action, background=(), level=1.0):
    """`action` loses `level` in rounds `background`; on the first input, also round `changed`."""

    def build(first, second):
        first[list(background), action] = second[list(background), action] = level
        first[changed, action] = 1

    return build


def clear_lead(first, second):
    first[7:12, 1:] = second[7:13, 1:] = 1


def outage(first, second):
    first[0] = 1


def near_the_margin(first, second):
    first[:180, 0] = second[:178, 0] = 1
    second[179, 0] = 1


def plays(action, *rounds):
    return lambda actions: (actions[:, rounds] == action).all(axis=1)


def switches_at(t):
    return lambda actions: actions[:, t] != actions[:, t - 1]


# The pair, the event, and the runs on each input.
WITNESSES = {
    "too-little-noise": (reversal(1, 0, behind=[2]), plays(0, 3), 1_000_000),
    "overlapping-epochs": (reversal(2, 0), plays(0, 3, 7), 10_000),
    "never-reset": (reversal(0, 0), plays(0, 1, 3, 7), 10_000),
    "reused-noise": (one_entry(1, 0), switches_at(3), 2_000),
    "fresh-noise-each-round": (reversal(1, 0), plays(0, 3, 4), 10_000),
    "one-quiet-action": (reversal(0, 4), plays(4, 1), 10_000),
    "noiseless-baseline": (reversal(1, 2, behind=[2]), plays(2, 3), 10_000),
    "gaussian-noise": (reversal(3, 0, behind=[4, 5, 6]), plays(0, 7), 100_000),
    "truncated-noise": (reversal(7, 0, behind=range(8, 15)), plays(0, 15), 50_000),
    "clear-winner-shortcut": (clear_lead, plays(1, 15), 5_000),
    "late-annealing": (reversal(63, 0, behind=[64]), plays(0, 70), 5_000),
    "round-counted-twice": (reversal(45, 0, behind=[46, 47]), plays(0, 63), 5_000),
    "signed-losses": (reversal(0, 0), plays(0, 1), 10_000),
    "uncomposed-hedge": (reversal(0, 0), plays(0, 1, 2, 3), 10_000),
    "broadcast-noise": (reversal(0, 0), plays(0, 1), 1_000),
    "keeps-true-leader": (reversal(0, 0), lambda a: (a[:, 0] == 1) & (a[:, 1] == 0), 5_000),
    "costly-action": (reversal(0, 6), plays(6, 1), 20_000),
    "fixed-point-overflow": (one_entry(7, 0, background=range(8, 15)), plays(0, 15), 2_000),
    "observed-range": (one_entry(7, 0, range(8, 15), level=0.1), plays(0, 15), 20_000),
    "epsilon-per-entry": (reversal(0, 0), plays(0, 1), 10_000),
    "loss-clock": (one_entry(4, 0, background=range(4)), switches_at(5), 2_000),
    "skipped-outages": (outage, switches_at(6), 1_000),
    "warm-start": (one_entry(7, 0), plays(1, 0), 5_000),
    "exact-shortlist": (reversal(0, 0), plays(0, 8), 2_000),
    "cancelling-bandit": (near_the_margin, plays(1, 1300), 500),
}


def run(subject, losses, runs, rng):
    if isinstance(subject, type):
        learner = subject(epsilon=1.0)
        state = learner.init(runs, losses.shape[1], len(losses), rng)
        played = np.empty((len(losses), runs), dtype=np.uint8)
        for t, row in enumerate(losses):
            played[t] = actions = learner.act(state, t, rng)
            state = learner.update(state, t, actions, np.broadcast_to(row, (runs, len(row))), rng)
        return played.T
    if hasattr(subject, "function"):
        return subject(losses, rng, runs)
    return np.array([subject(losses, rng) for _ in range(runs)])


def hits(claim_name, build, event, runs):
    claim = tomllib.loads((GALLERY / f"{claim_name}.toml").read_text())
    module, name = claim["subject"].split(".py:")
    subject = getattr(importlib.import_module(f"audits.gallery.{module}"), name)
    pair = np.zeros((2, claim["neighbours"]["horizon"], claim["neighbours"]["n_actions"]))
    build(*pair)
    assert (pair[0] != pair[1]).any(axis=1).sum() == 1
    rng = np.random.default_rng(0)
    return [int(event(run(subject, losses, runs, rng)).sum()) for losses in pair]


def refutes(first_hits, second_hits):
    """With equal runs, the binomial share is a conservative stand-in for the ratio."""
    share = beta.ppf(ERROR_RATE, first_hits, second_hits + 1) if first_hits else 0
    return share / (1 - share) > np.e


def test_every_broken_claim_has_a_twin_and_a_witness():
    names = {path.stem for path in GALLERY.glob("*.toml")}
    assert names == set(WITNESSES) | {f"{name}-twin" for name in WITNESSES}


@pytest.mark.parametrize("name", WITNESSES)
def test_witness_refutes_the_broken_learner_and_not_its_twin(name):
    build, event, runs = WITNESSES[name]
    assert refutes(*hits(name, build, event, runs))
    assert not refutes(*hits(f"{name}-twin", build, event, min(runs, 100_000)))
