import dataclasses
import functools
import json
import math
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

import dpaudit
import dtol
from dpaudit.online.actions import ActionCounts
from dpaudit.report import read_report, write_index, write_report
from dpaudit.report.names import file_stem, replay_line
from dpaudit.report.outcomes import Outcome
from dpaudit.report.overviews import index_html, junit_xml, latex_table, markdown_summary
from dpaudit.report.plots import sweep_plot
from dpaudit.report.records import AssertionRecord, ClaimRecord
from dpaudit.report.schema import report_of
from dpaudit.tracing.ledger import Ledger

HOSTILE = "<script>x</script> | [a](b) ``` *c* $\\d$ \x1b[2J\n# e"


def _claim(expect="no violation", point=None):
    return ClaimRecord(
        name=HOSTILE,
        file="a.toml",
        description=HOSTILE,
        expect=expect,
        family_alpha=0.05,
        point=point or {},
        fingerprint="",
    )


def test_the_index_lists_all_claims_without_a_sweep_in_one_table():
    claims = [_claim(), _claim(point={"epsilon": 1}), _claim()]
    page, _ = index_html([Outcome("a", "a", claim) for claim in claims], [], [])
    assert (page.count("Without a sweep"), page.count("<table")) == (1, 2)


def test_the_json_is_strict_and_reads_back_with_its_infinities(make_result, tmp_path):
    result = make_result(hits=(900, 0), exact_epsilon=math.inf)
    path = write_report(result, tmp_path, "leak")
    data = json.loads(path.read_text(), parse_constant=pytest.fail)
    assert (data["format_version"], data["violated"], data["seed"]) == (3, True, 7)
    assert data["witness"]["second"] == [[1, 0], [0, 0]]
    assert data["versions"]["numpy"] == np.__version__
    report = read_report(path)
    assert report.exact_epsilon == report.epsilon_upper == math.inf
    assert (report.counts, report.epsilon_lower) == (result.counts, result.epsilon_lower)


def test_the_page_is_in_order_and_needs_no_other_file(make_result, actions, tmp_path):
    write_report(make_result(actions=actions), tmp_path, "leak")
    page = (tmp_path / "leak.html").read_text()
    parts = ["VIOLATION", "second [1 0]", "<img", "5,000", "Check it yourself"]
    assert sorted(parts, key=page.index) == parts
    assert re.findall(r'src="(\w+):', page) == ["data", "data"]
    assert "your data" not in page
    for figure in ("curve", "ratios"):
        pdf = (tmp_path / f"leak.{figure}.pdf").read_bytes()
        assert (pdf[:4], b"/Type3" in pdf) == (b"%PDF", False)
    table = pd.read_csv(tmp_path / "leak.ratios.csv")
    assert table["hits_first"].tolist() == actions.first.ravel().tolist()


def test_a_long_ratio_table_shows_its_largest_rows_and_keeps_all(make_result, tmp_path, undrawn):
    first = np.full((300, 4), 250)
    second = first.copy()
    second[277] = [10, 330, 330, 330]
    actions = ActionCounts(tuple(range(300)), 300, first, second, 1000, 1000)
    write_report(make_result(actions=actions), tmp_path, "long")
    page = (tmp_path / "long.html").read_text()
    assert re.findall(r'class="beyond">\s*<td>(\d+)', page) == ["277"]
    assert page.count("<tr") < 50
    assert len(pd.read_csv(tmp_path / "long.ratios.csv")) == 1200


def test_writers_of_one_name_lose_no_violation(make_result, tmp_path, undrawn):
    results = [make_result(subject=f"leak {n}") for n in range(4)] + [make_result(hits=(9, 9))] * 4
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda result: write_report(result, tmp_path, "a"), results))
    kept = {path: read_report(path) for path in tmp_path.rglob("a.json")}
    assert sorted(r.subject for r in kept.values() if r.violated) == [f"leak {n}" for n in range(4)]
    for path, report in kept.items():
        assert f"<h1>{report.subject} claims" in path.with_suffix(".html").read_text(
            encoding="utf-8"
        )


def test_a_report_of_a_later_release_is_not_lost(make_result, tmp_path, undrawn):
    path = write_report(make_result(), tmp_path, "a")
    path.write_text(later := path.read_text().replace('"format_version": 3', '"format_version": 9'))
    write_report(make_result(), tmp_path, "a")
    assert (tmp_path / "earlier/1/a.json").read_text() == later


@pytest.mark.parametrize("file", ["a.json", "a.html", "a.ratios.csv", "index.html", "table.tex"])
def test_a_file_of_the_users_is_not_replaced(make_result, tmp_path, undrawn, file):
    (tmp_path / file).write_text("mine")
    with pytest.raises(FileExistsError, match=file):
        write_index(write_report(make_result(), tmp_path, "a").parent)
    assert (tmp_path / file).read_text() == "mine"


@pytest.mark.parametrize(("exact", "is_expected"), [(1.0, True), (1.001, False), (math.inf, False)])
def test_a_pass_whose_exact_loss_is_above_the_claim_is_not_as_expected(
    make_result, exact, is_expected
):
    report = report_of(make_result(hits=(900, 900), exact_epsilon=exact), "a", claim=_claim())
    outcome = Outcome("a", "a", report.claim, report)
    assert (outcome.expectation == "as expected") == is_expected
    assert ("<failure" not in junit_xml([outcome])) == is_expected


def test_an_assertion_without_a_report_is_listed_as_it_came_out():
    over, within = (
        Outcome("a", "", None, assertion=AssertionRecord(outcome=word, failed=word == "OVER"))
        for word in ("OVER", "WITHIN")
    )
    assert "2 audits: 1 over, 1 within. 1 did not" in index_html([over, within], [], [])[0]
    assert '<header class="">' in index_html([within], [], [])[0]


@pytest.mark.parametrize(
    ("name", "heading"), [("2-printed-scale", "Printed scale"), ("rnm-ftnl", "rnm-ftnl")]
)
def test_a_heading_is_the_claims_name_or_its_file_in_words(name, heading):
    named = {"name": name, "file": "audits/2-printed-scale.toml"}
    claim = _claim(point={"epsilon": 1}).model_copy(update=named)
    assert f"<h2>{heading}</h2>" in index_html([Outcome("a", "a", claim)], [], [])[0]


def test_users_text_stays_text_in_html(make_result, tmp_path, undrawn):
    witness = dataclasses.replace(make_result().witness, words=((HOSTILE, HOSTILE),))
    result = make_result(subject=HOSTILE, relation=HOSTILE, witness=witness)
    page = write_report(result, tmp_path, HOSTILE).with_suffix(".html")
    for html in (page.read_text(), write_index(tmp_path).read_text(), result._repr_html_()):
        assert "&lt;script&gt;" in html
        assert "<script" not in html
        assert "\x1b" not in html


def test_users_text_stays_text_in_xml_markdown_and_plots(make_result):
    claim = _claim(point={HOSTILE: "$\\nonsense$"})
    report = report_of(make_result(subject=HOSTILE), HOSTILE, claim=claim)
    outcomes = [Outcome(HOSTILE, "a", claim, report), Outcome(HOSTILE, "b", claim, None, HOSTILE)]
    suite = ElementTree.fromstring(junit_xml(outcomes))[0]
    assert [case[0].tag for case in suite] == ["failure", "error"]
    assert suite[0].get("name").startswith("<script>x</script>")
    html = MarkdownIt().enable("table").render(markdown_summary(outcomes))
    assert not re.search("<script|<a |<em>|\x1b", html)
    assert (html.count("<h1>"), html.count("<td")) == (1, 18)
    assert sweep_plot([report]).uri.startswith("data:image/svg")
    commands = set(re.findall(r"\\([a-zA-Z]+)", latex_table(outcomes)))
    harmless = {"begin", "end", "hline", "linewidth", "varepsilon", "ge", "le", "multicolumn"}
    harmless |= {"footnotesize", "setlength", "tabcolsep", "raggedright"}
    assert all(command.startswith("text") for command in commands - harmless)


def test_names_give_distinct_files_inside_the_folder():
    names = ["a", "A", "a/b", "a-b", "a b", "../a", "/a", ".", "", "index", "INDEX", "nul", "é"]
    names += ["\udc80", "x" * 999, "x" * 998, file_stem("a/b"), "-a"]
    stems = [file_stem(name) for name in names]
    assert len({stem.lower() for stem in stems} - {"index", "nul"}) == len(names)
    assert all(re.fullmatch(r"\w[\w.-]{0,120}", stem, re.ASCII) for stem in stems)
    assert file_stem("rnm-ftnl") == "rnm-ftnl"


def test_the_replay_line_survives_a_shell():
    assert replay_line(Path("my out/$a.json")) == "dpaudit replay 'my out/$a.json'"
    assert replay_line(Path("-o/a.json")) == "dpaudit replay ./-o/a.json"


def test_the_index_links_reports_and_passes_over_other_json(make_result, tmp_path, undrawn):
    write_report(make_result(), tmp_path, "leak")
    write_report(make_result(hits=(9, 9)), tmp_path, "sound")
    (tmp_path / "other.json").write_text("{}")
    (tmp_path / "other.html").write_text("")
    index = write_index(tmp_path).read_text()
    assert re.findall('href="(.*?)"', index) == ["leak.html", "sound.html", "table.tex"]
    assert "2 audits: 1 with a violation, 1 with no violation found." in index


def test_the_first_format_still_opens_and_a_newer_one_is_refused(tmp_path):
    sample = Path(__file__).with_name("report-v1.json")
    report = read_report(sample)
    assert (report.violated, report.source.subject) == (True, "rnm-ftnl")
    assert (report.format_version, report.provenance) == (3, None)
    newer = tmp_path / "newer.json"
    newer.write_text(json.dumps(json.loads(sample.read_text()) | {"format_version": 4}))
    with pytest.raises(ValueError, match="format_version 4, newer"):
        read_report(newer)


def test_only_a_pass_says_what_a_pass_does_not_mean(make_result, tmp_path, undrawn):
    for hits, is_said in [((5000, 680), False), ((900, 900), True)]:
        page = write_report(make_result(hits=hits), tmp_path, "a").with_suffix(".html")
        assert ("What a pass does not mean" in page.read_text()) == is_said


def test_the_ratio_file_of_a_long_run_keeps_its_farthest_rows(make_result, tmp_path, undrawn):
    first = np.full((500, 100), 10)
    second = first.copy()
    second[444, 7] = 900
    actions = ActionCounts(tuple(range(500)), 500, first, second, 1000, 1000)
    page = write_report(make_result(actions=actions), tmp_path, "long").with_suffix(".html")
    table = pd.read_csv(tmp_path / "long.ratios.csv")
    assert len(table) == 10_000
    assert table.query("hits_second == 900")[["first_round", "action"]].values.tolist() == [
        [444, 7]
    ]
    assert "The 10,000 farthest rows" in page.read_text()
    assert "of its 50,000 rows, the 1 most clearly unlike" in page.read_text()
    assert "triangle" not in page.read_text()


@pytest.mark.parametrize(("exact", "is_lead"), [(0.96, False), (1.5, True), (None, True)])
def test_a_ledger_is_no_lead_where_the_exact_law_clears_its_pair(make_result, exact, is_lead):
    result = make_result(hits=(900, 900), exact_epsilon=exact)
    ledger = Ledger("over", 2.0, 0.0, 0, 1, 1, (), words=result.witness.words, factor=2.0)
    text = " ".join(str(dataclasses.replace(result, ledger=ledger)).split())
    assert ("falls short" in text) == is_lead
    assert ("this pair keeps the claim" in text) != is_lead


def test_the_public_randhie_matrix_is_not_the_users_data():
    losses = dtol.randhie_losses()
    assert not dpaudit.LossSequences(34, 20_190, around=losses).holds_user_data
    assert dpaudit.LossSequences(34, 20_190, around=1 - losses).holds_user_data


def no_noise(x, rng, size=None):
    return np.zeros((size, len(x)) if size else len(x))


@pytest.mark.parametrize(
    ("subject", "files"),
    [
        (lambda x, rng: 0, ["test_files.py"]),
        (dpaudit.batched(functools.partial(no_noise)), ["test_files.py"]),
        (dpaudit.factory(lambda: dtol.FollowTheLeader()), ["test_files.py"]),
        (dtol.RNMFTNL(epsilon=1.0), ["dtol"]),
    ],
)
def test_a_report_written_from_python_names_its_source(subject, files):
    result = dpaudit.audit(subject, dpaudit.LossSequences(2, 1), 1.0, samples=100, trace=False)
    assert report_of(result, "a").provenance.files == files
