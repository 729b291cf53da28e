"""A pair is judged on its latest runs, and for the goal at hand."""

from dataclasses import replace

from dpaudit.claims import claim_of
from dpaudit.events.event import Interval
from dpaudit.outputs.parts import Part
from dpaudit.search.candidates import Candidate, Estimate
from dpaudit.search.choosing import choose
from dpaudit.search.goal import Goal

GOAL = Goal(claim_of(1.0), alpha=0.05, runs=10**6)


def candidate(*counts, each=10**6):
    estimates = [Estimate(Interval(Part(), 0, None), False, None, *hits, each) for hits in counts]
    return Candidate(counts, estimates, each=each)


def best(field, goal=GOAL):
    return choose(field, 1, goal, field, optimism=0.0)[0]


def test_further_runs_change_the_ranking():
    steady, lucky = candidate((300_000, 100_000)), candidate((4000, 500), each=10_000)
    assert best([steady, lucky]) is lucky
    lucky.each = lucky.estimates[0].each = 10**6
    lucky.estimates[0].more, lucky.estimates[0].fewer = 400_000, 200_000
    assert best([steady, lucky]) is steady


def test_a_short_count_prefers_the_commoner_event_of_a_pair():
    both, middling = candidate((300_000, 100_000), (5000, 500)), candidate((60_000, 13_000))
    assert best([middling, both]) is both
    assert best([middling, both], replace(GOAL, runs=200)) is both
    assert best([middling, both], replace(GOAL, runs=3000)) is middling
