"""Running one chunk of replicas, an epoch or a round at a time."""

from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.random import Generator, SeedSequence

from dtol.environments.matrices import Replay
from dtol.environments.streams import LossStream, stream_type
from dtol.learners.epochs import (
    EpochFamily,
    draw_prefix_lengths,
    epoch_starts,
    has_epoch_path,
    select,
)
from dtol.protocols import Actions, Environment, Learner, as_actions
from dtol.simulation.tally import RegretRecorder, RegretTally

_CHUNK_CELLS = 2**17
_CHUNK_REPLICAS = 2500


@dataclass(frozen=True)
class SimulationPlan:
    """All that a worker needs. Chunks do not depend on the learner, so neither do the losses."""

    learner: Learner[Any]
    environment: Environment | Replay
    horizon: int
    n_replicas: int
    seed: int
    round_by_round: bool

    @property
    def n_actions(self) -> int:
        return len(self.environment.means)

    @property
    def chunk_size(self) -> int:
        return max(1, min(_CHUNK_REPLICAS, _CHUNK_CELLS // self.n_actions))

    @property
    def n_chunks(self) -> int:
        return -(-self.n_replicas // self.chunk_size)


def run_chunk(plan: SimulationPlan, index: int) -> RegretTally:
    """Run the chunk numbered `index`, on seeds that this number alone fixes."""
    n_replicas = min(plan.chunk_size, plan.n_replicas - index * plan.chunk_size)
    losses_seed, learner_seed = SeedSequence(plan.seed, spawn_key=(index,)).spawn(2)
    stream = stream_type(plan.environment)(plan.environment, n_replicas, losses_seed)
    recorder = RegretRecorder(plan.environment, plan.horizon, n_replicas)
    rng = np.random.default_rng(learner_seed)
    if has_epoch_path(plan.learner) and not plan.round_by_round:
        _run_epochs(plan.learner, stream, recorder, plan.horizon, rng)
    else:
        _run_rounds(plan.learner, stream, recorder, plan.horizon, rng)
    return recorder.tally


def _run_epochs(
    learner: EpochFamily, stream: LossStream, recorder: RegretRecorder, horizon: int, rng: Generator
) -> None:
    n_replicas, n_actions = stream.shape
    rule, window = learner.selection, learner.window
    actions: Actions = rng.integers(n_actions, size=n_replicas)
    totals = np.zeros(stream.shape)
    start = 0
    for stop in islice(epoch_starts(learner.schedule, horizon), 1, None):
        recorder.hold(actions, stop)
        counted = None
        if window == "random-prefix":
            counted = draw_prefix_lengths(stop - start, n_replicas, rng)
        latest = stream.totals(stop - start, counted, rng if window == "resampled" else None)
        totals = totals + latest if window == "all-epochs" else latest
        actions = select(rule, totals, stop, rng)
        start = stop
    recorder.hold(actions, horizon)


def _run_rounds(
    learner: Learner[Any],
    stream: LossStream,
    recorder: RegretRecorder,
    horizon: int,
    rng: Generator,
) -> None:
    n_replicas, n_actions = stream.shape
    state = learner.init(n_replicas, n_actions, horizon, rng)
    for t in range(horizon):
        actions = as_actions(learner.act(state, t, rng), n_replicas, n_actions, learner, t)
        recorder.hold(actions, t + 1)
        state = learner.update(state, t, actions, stream.next_round(), rng)
