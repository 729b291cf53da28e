"""Telling when no input that was tried, however far from the others, changed the outputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from dpaudit.search import constants as const
from dpaudit.search.candidates import Candidate
from dpaudit.search.jobs import SearchJob, are_equal
from dpaudit.search.proposals.proposer import InputPath
from dpaudit.search.racing import Racer


def blind_advice(racer: Racer, candidate: Candidate, paths: Sequence[InputPath]) -> str:
    """What to change, if the search was blind; else nothing.

    Two inputs run on the same seed, so any difference is the inputs' doing, unless the subject has
    noise of its own. Then only a difference beyond chance counts.
    """
    estimates = (estimate for tried in racer.tried.values() for estimate in tried.estimates)
    if racer.saw_clear_difference or any(estimate.is_beyond_chance for estimate in estimates):
        return ""
    runner, differs = racer.runner, racer.saw_difference
    each = max(min(const.REPEATED_RUNS, runner.affordable // 40, runner.chunk // 2), 1)
    job = SearchJob.looking_at(candidate.recipe, racer.given, racer.seeds.next(), each)
    # A small budget may have left no runs for a walk.
    ends = [replace(job, recipe=path.step(0), until=path.step(path.length - 1)) for path in paths]
    for sample in runner.run([] if differs else ends):
        differs |= sample.differs
    if differs:
        once, again = runner.run([job, job])
        if once.hits == again.hits and all(map(are_equal, once.tables, again.tables)):
            return ""
    if racer.given:
        return "Try another event, or none, so that the search looks at whole outputs."
    return racer.proposer.blind_advice(runner, racer.seeds, is_repeatable=not differs)
