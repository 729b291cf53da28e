import math

import pytest

from dpaudit.core.bounds import Counts
from dpaudit.report import read_report, summary_text, wording, write_index, write_report
from dpaudit.report.page import recipe
from dpaudit.results import SearchSummary


def _flowed(result):
    return " ".join(summary_text(result).split())


def test_a_violation_gives_verdict_witness_evidence_and_replay(make_result):
    text = summary_text(make_result(exact_epsilon=2.0), replay="dpaudit replay r.json")
    lines = text.splitlines()
    assert lines[:6] == [
        "VIOLATION  learner claims epsilon = 1, but epsilon >= 1.92 (95% confidence)",
        "",
        "  Round 0 differs    first  [0 1]",
        "                     second [1 0]",
        "  Event              action 0 is played in round 1",
        "  Seen               12.5% of 40,000 runs against 1.70% of 40,100: 7.37 times as often; "
        "e^1 allows 2.72",
    ]
    assert "privacy loss is 2.000" in lines[6]
    assert lines[-1] == "  Replay             dpaudit replay r.json"


def test_a_pass_says_what_it_searched_saw_and_could_have_missed(make_result):
    result = make_result(hits=(2000, 1000))
    text = _flowed(result)
    assert text.startswith("no violation found")
    assert "VIOLATION" not in text
    assert "12 pairs in 19,900 runs; events: single rounds" in text
    assert "between 0.628 and 0.758" in text
    assert f"a loss of {wording.upper_bound(result.detectable_epsilon)} would show" in text
    assert "no number of runs proves privacy" in text


@pytest.mark.parametrize(
    ("changes", "phrase"),
    [
        ({"hits": (900, 0)}, "the sample size caps the bound"),
        ({"hits": (0, 0)}, "an excess of any size"),
        ({"spread": 2.5}, "divided by 2.5"),
        ({"float_bits": True}, "low-order bits"),
        ({"exceptions": {"KeyError": 3}}, "KeyError in 3 runs"),
        ({"delta": 0.001}, "epsilon = 1, delta = 0.001"),
        ({"out_of_time": True}, "when the time was up"),
        ({"out_of_time": True, "hits": (0, 0)}, "the time was up before enough runs"),
        ({"hits": (0, 0), "counts": Counts(1, 1, 0, 0)}, "before both inputs had run"),
        ({"exact_epsilon": 0.76}, "or else that law is wrong"),
        ({"from_stored": True}, "stored witness"),
        ({"stopped_early": True}, "stopped at the refutation"),
        ({"exact_epsilon": math.inf}, "loss is infinity"),
        ({"epsilon": 1000.0}, "allows infinity"),
    ],
)
def test_each_circumstance_is_said_only_when_it_holds(make_result, changes, phrase):
    assert phrase in _flowed(make_result(**changes))
    assert phrase not in _flowed(make_result())


def test_a_terminal_obeys_nothing_in_a_users_name(make_result):
    text = summary_text(make_result(subject="a\x1b[2J\nVIOLATION\u202e"))
    assert r"a\x1b[2J\nVIOLATION\u202e claims" in text.splitlines()[0]


@pytest.mark.parametrize(
    "changes",
    [{}, {"delta": 0.01}, {"spread": 3.0}, {"hits": (900, 0)}, {"hits": (0, 4)}, {"hits": (3, 9)}],
    ids=str,
)
def test_the_printed_recipe_gives_the_bound(make_result, changes, capsys):
    result = make_result(**changes)
    exec(recipe(result), {})
    assert float(capsys.readouterr().out) == pytest.approx(result.epsilon_lower, abs=1e-9)


def test_rounding_never_strengthens_a_bound():
    assert wording.lower_bound(1.999) == "1.99"
    assert wording.lower_bound(1.00042, above=1) == "1.0004"
    assert wording.upper_bound(1.001) == "1.01"
    assert wording.confidence(0.05 / 9) == "99.44% confidence"
    assert wording.confidence(1e-6) == "99.9999% confidence"
    assert wording.percent(999_990, 1_000_000) == "99.999%"


@pytest.mark.parametrize(
    ("first_hits", "second_hits", "capped"), [(20, 0, True), (0, 0, False), (500, 100, False)]
)
def test_a_bound_is_capped_when_only_one_input_gives_the_event(
    make_result, first_hits, second_hits, capped
):
    assert make_result(hits=(first_hits, second_hits)).capped == capped


def test_the_strongest_leak_holds_at_the_audits_alpha_and_not_at_one_events(make_result):
    text = _flowed(make_result(hits=(2000, 1000), count_alpha=0.0125))
    assert "(95% confidence at each end)" in text
    assert "(p + q fixed)" in text


def test_a_blind_pass_leads_with_that_and_promises_nothing(make_result, tmp_path):
    result = make_result(hits=(2000, 2000), blind=True, blind_advice="Try a longer horizon.")
    lines = summary_text(result).splitlines()
    assert lines[0].startswith("no violation found")
    assert "blind" in lines[0]
    assert lines[2] == "  Blind: Try a longer horizon."
    assert "would show" not in _flowed(result)
    path = write_report(result, tmp_path, "a")
    assert (read_report(path).blind, read_report(path).violated) == (True, False)
    header = path.with_suffix(".html").read_text().partition("</header>")[0]
    assert "Try a longer horizon." in header
    assert "Try a longer horizon." in result._repr_html_()
    assert "1 was blind" in write_index(tmp_path).read_text()


def test_a_pass_says_what_was_not_touched(make_result, tmp_path):
    result = make_result(hits=(9, 9), search=SearchSummary(3, 90, "values", "4 of the 7 values"))
    assert "Not touched 4 of the 7 values" in _flowed(result)
    page = write_report(result, tmp_path, "a").with_suffix(".html")
    assert "did not touch 4 of the 7 values" in page.read_text()
