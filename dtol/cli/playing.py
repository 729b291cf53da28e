"""`dtol play`."""

import json
import sys

import numpy as np

from dtol.cli.conventions import parse_settings
from dtol.loss_files import read_loss_file
from dtol.protocols import Actions, Losses
from dtol.registry import build_learner, takes_epsilon
from dtol.sampling import play
from dtol.table_files import shown

FORMAT_VERSION = 1
_SPANS_SHOWN = 20


def play_file(
    file: str,
    name: str,
    epsilon: float | None,
    settings: list[str],
    seed: int | None,
    as_json: bool,
) -> None:
    name = name.lower()
    learner = build_learner(name, epsilon, parse_settings(settings))
    losses = read_aloud(file)
    if epsilon is not None and not takes_epsilon(name):
        print(f"dtol: {name} is not private, and --epsilon has no effect", file=sys.stderr)
    actions = play(learner, losses, rng=seed)
    rounds, n_actions = losses.shape
    total = float(losses[np.arange(rounds), actions].sum())
    totals = losses.sum(axis=0)
    best = int(totals.argmin())
    regret = total - float(totals[best])
    if as_json:
        report = {
            "format_version": FORMAT_VERSION,
            "learner": repr(learner),
            "rounds": rounds,
            "n_actions": n_actions,
            "actions": actions.tolist(),
            "total_loss": total,
            "best_action": best,
            "regret_in_hindsight": regret,
        }
        print(json.dumps(report, allow_nan=False))
        return
    print(f"{learner!r} played {rounds:,} rounds of {n_actions:,} actions, counted from 0.\n")
    print(*_spans(actions), sep="\n")
    print(f"\nTotal loss {total:,.6g}; action {best} would have lost {totals[best]:,.6g}.")
    print(f"Regret against the best action in hindsight: {regret:,.6g}")
    if takes_epsilon(name):
        print("Only the actions are private: these totals are read straight from the file.")


def read_aloud(file: str) -> Losses:
    """The file's losses. Whatever else was in it is listed on standard error."""
    contents = read_loss_file(file)
    if contents.skipped:
        skipped = ", ".join(contents.skipped)
        print(f"dtol: not read as losses in {shown(file)}: {skipped}", file=sys.stderr)
    return contents.losses


def _spans(actions: Actions) -> list[str]:
    starts = np.flatnonzero(np.diff(actions, prepend=-1))
    lasts = np.append(starts[1:], len(actions)) - 1
    lines = []
    for start, last in zip(starts[:_SPANS_SHOWN], lasts, strict=False):
        rounds = f"round {start}" if start == last else f"rounds {start} to {last}"
        lines.append(f"  {rounds:<26} action {actions[start]}")
    if len(starts) > _SPANS_SHOWN:
        lines.append(
            f"  and {len(starts) - _SPANS_SHOWN:,} more switches; --json lists every action"
        )
    return lines
