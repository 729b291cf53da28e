import importlib
import json
import os
import pkgutil
import re
import sysconfig

import pytest

import dpaudit
import dtol
from dpaudit.report import curves, plots

pytestmark = pytest.mark.usefixtures("only_counting")
HEAD = """
import unittest
import pytest
import dpaudit
from dpaudit.testing import assert_no_violation, assert_violation

BITS = dpaudit.Pairs([(0, 1)])

@dpaudit.batched
def leaky(bit, rng, size):
    return (rng.random(size) < 0.05) ^ bool(bit)

@dpaudit.batched
def sound(bit, rng, size):
    return (rng.random(size) < 0.3) ^ bool(bit)
"""
FAILING = "def test_claim(): assert_no_violation(leaky, BITS, 1.0)"


@pytest.fixture(scope="module", autouse=True)
def packages_loaded():
    """pytester forgets the modules that a run imports, which would split our classes in two."""
    for package in (dpaudit, dtol):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if not module.name.endswith("__main__"):
                importlib.import_module(module.name)


@pytest.fixture
def project(pytester, monkeypatch):
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    # Given the package's name, pytest would compile all of it anew for its assertions.
    monkeypatch.setenv("PYTEST_ADDOPTS", "-p dpaudit.pytest_plugin")
    # Drawing is most of what a report costs, and the tests of reports see to it.
    drawing = plots.Drawing("data:,", b"%PDF /Creator (dpaudit)")
    monkeypatch.setattr(curves, "curve_plot", lambda *_: drawing)
    return pytester


def write(project, body):
    project.makepyfile(test_mine=HEAD + body)


def witnesses(project):
    return sorted(file.name for file in project.path.glob("dpaudit-witnesses/test_mine/*"))


def test_an_unrelated_run_imports_no_numpy_and_prints_no_table(pytester):
    pytester.makepyfile(
        "import sys\n"
        "def test_light(pytestconfig):\n"
        "    assert pytestconfig.pluginmanager.has_plugin('dpaudit-session')\n"
        "    assert 'numpy' not in sys.modules"
    )
    run = pytester.runpytest_subprocess("-p", "no:hypothesispytest")
    run.assert_outcomes(passed=1)
    run.stdout.no_fnmatch_line("*dpaudit: profile*")


def test_a_failure_shows_the_witness_and_none_of_our_code(project):
    write(project, FAILING)
    run = project.runpytest()
    run.stdout.fnmatch_lines(
        [
            "E * VIOLATION  leaky claims epsilon = 1*",
            "E * Replay *pytest test_mine.py::test_claim --dpaudit-profile=ci --dpaudit-seed=0",
            "The witness is stored in *test_claim.json",
            "*dpaudit: profile ci, seed 0*",
            "VIOLATION * test_mine.py::test_claim",
        ]
    )
    run.stdout.no_fnmatch_line("*privacy.py*")
    assert witnesses(project) == ["test_claim.json"]


def test_the_replay_line_runs_in_a_shell_whatever_the_test_is_called(project):
    write(
        project,
        """
class TestMine:
    @pytest.mark.parametrize("name", ["other", "it's ../$(touch x) é"])
    def test_claim(self, name):
        assert_no_violation(leaky, BITS, 1.0, memory=False)
""",
    )
    first = project.runpytest("--dpaudit-seed=7", "--dpaudit-profile=quick", "-k", "touch")
    line = re.search(r"Replay +(.*)", first.stdout.str())[1]
    again = project.run("sh", "-c", line)
    again.assert_outcomes(failed=1)
    counts = re.compile(r"Seen .*")
    assert counts.search(again.stdout.str())[0] == counts.search(first.stdout.str())[0]
    assert not (project.path / "x").exists()
    assert witnesses(project) == []


@pytest.mark.parametrize(
    ("ini", "options", "seed", "samples"),
    [
        ("", [], 0, 200_000),
        ("dpaudit_profile = quick\ndpaudit_seed = 3", [], 3, 30_000),
        ("dpaudit_seed = 3", ["--dpaudit-seed=0", "--dpaudit-profile=Thorough"], 0, 4_000_000),
    ],
)
def test_options_set_the_defaults_and_yield_to_the_test(project, ini, options, seed, samples):
    project.makeini(f"[pytest]\n{ini}")
    write(
        project,
        f"""
@pytest.fixture
def result():
    return assert_no_violation(sound, BITS, 1.0)

def test_claim(result):
    assert result.seed == {seed}
    assert 0.9 * {samples} < result.samples <= {samples}
    stated = assert_no_violation(sound, BITS, 1.0, rng=11, samples=2_000)
    assert stated.seed == 11 and stated.samples <= 2_000
""",
    )
    project.runpytest(*options).assert_outcomes(passed=1)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--dpaudit-profile=fast", "*quick, ci, thorough, got 'fast'"),
        ("--dpaudit-seed=-1", "*integer >= 0, got '-1'"),
        ("--dpaudit-reports=test_mine.py/reports", "*is, or is in, a file"),
    ],
)
def test_a_bad_option_stops_the_run(project, option, message):
    write(project, FAILING)
    run = project.runpytest(option)
    assert run.ret == pytest.ExitCode.USAGE_ERROR
    run.stderr.fnmatch_lines([message])


def test_a_report_that_cannot_be_written_is_named_and_spoils_no_test(project):
    write(
        project,
        """
def test_claim():
    open("out", "w").close()
    assert_no_violation(sound, BITS, 1.0, samples=2_000)
""",
    )
    run = project.runpytest("--dpaudit-reports=out", "-Werror::UserWarning")
    run.assert_outcomes(passed=1)
    run.stdout.fnmatch_lines(["*test_claim (its report could not*", "The index * could not be*"])


def test_positive_controls_leave_no_witness(project):
    write(
        project,
        """
def test_control():
    assert_violation(leaky, BITS, 1.0)

def test_raises_then_fails_for_another_reason():
    with pytest.raises(AssertionError):
        assert_no_violation(leaky, BITS, 1.0)
    assert False

@pytest.mark.xfail(strict=True)
def test_known():
    assert_no_violation(leaky, BITS, 1.0)
""",
    )
    run = project.runpytest()
    run.assert_outcomes(passed=1, failed=1, xfailed=1)
    run.stdout.fnmatch_lines(["violation, as expected *", *2 * ["violation, tolerated *"]])
    assert not (project.path / "dpaudit-witnesses").exists()


def test_a_failure_is_listed_however_it_reaches_pytest(project):
    write(
        project,
        """
from concurrent.futures import ThreadPoolExecutor
from dpaudit.testing import assert_within_budget

def caught():
    try:
        assert_no_violation(leaky, BITS, 1.0)
    except AssertionError as error:
        return error

def test_group():
    raise ExceptionGroup("outer", [ExceptionGroup("inner", [KeyError(), caught()])])

def test_cause():
    raise RuntimeError from caught()

def test_list():
    errors = [caught()]
    assert not errors

def test_thread():
    with ThreadPoolExecutor(1) as threads:
        threads.submit(assert_no_violation, leaky, BITS, 1.0).result()

def test_trace():
    assert_within_budget(lambda x, rng: x + rng.laplace(scale=1.0), BITS, 1.0, pairs=2)
    assert_within_budget(lambda x, rng: x + rng.laplace(scale=0.5), BITS, 1.0, pairs=2)

def test_unseen():
    assert_no_violation(lambda x, rng: 0, BITS, 1.0, samples=1000)
""",
    )
    run = project.runpytest("--dpaudit-reports=out")
    run.assert_outcomes(failed=6)
    run.stdout.fnmatch_lines(
        [
            *4 * ["VIOLATION * test_mine.py::test_*"],
            "within * spends 1 *::test_trace trace",
            "OVER * spends 2 *::test_trace trace 2",
            "INCONCLUSIVE * anything *::test_unseen",
        ]
    )
    assert witnesses(project) == [f"test_{n}.json" for n in ("cause", "group", "list", "thread")]
    index = (project.path / "out" / "index.html").read_text()
    assert index.count("FAILED: violation") == 4
    assert "FAILED: inconclusive" in index
    assert re.search(r"(?s)test_trace trace 2.*FAILED: over", index)
    assert re.search(r"(?s)spends epsilon = 2.*first  0", index)
    assert "6 did not come out as expected" in index


@pytest.mark.parametrize("include_data", [False, True])
def test_no_log_or_file_holds_the_users_rows_unless_asked(project, include_data):
    rows = "name,age\nAnn,30\nZebedee,7654321\n"
    (project.path / "people.csv").write_text(rows)
    write(
        project,
        f"""
import pandas as pd
from dpaudit.testing import assert_within_budget

real = pd.read_csv("people.csv")
pair, asked = dpaudit.Pairs([(real, real.iloc[:-1])]), dict(include_data={include_data})

def last_name(table, rng): return table.name.iloc[-1]
def total(table, rng): return table.age.to_numpy().sum() + rng.laplace()
def raising(table, rng): return float(table.name.iloc[-1] + real.name.iloc[-1])

def test_text(): assert_no_violation(last_name, pair, 1.0, **asked)
def test_number(): assert_no_violation(total, pair, 1.0, **asked)
def test_trace(): assert_within_budget(total, pair, 1.0, pairs=1, **asked)
def test_raising(): assert_no_violation(raising, pair, 1.0, **asked)
def test_mistyped(): assert_no_violation(total, pair, 1.0, aim="", **asked)
def test_control(): assert_violation(total, pair, 50.0, samples=200, **asked)
""",
    )
    run = project.runpytest("--dpaudit-reports=out", "--junitxml=junit.xml", "--tb=long")
    run.assert_outcomes(failed=6)
    written = [*project.path.glob("dpaudit-witnesses/*/*"), *project.path.glob("out/*")]
    texts = {file.name: file.read_text() for file in [*written, project.path / "junit.xml"]}
    texts["log"] = run.stdout.str()
    leaks = {name for name, text in texts.items() if re.search(r"Zebedee|7[.,]?654", text)}
    assert leaks >= {"log", "junit.xml", "test_text.json"} if include_data else not leaks
    if not include_data:
        project.runpytest("-k", "test_text").stdout.fnmatch_lines(["*this is a stored witness*"])
        (project.path / "people.csv").write_text(rows.replace("Ann", "Bo"))
        changed = project.runpytest("-k", "test_text")
        changed.stdout.fnmatch_lines(["E *VIOLATION*", "*stored witness is passed over*"])


def test_a_folder_with_the_users_own_index_is_refused_before_any_test(project):
    write(project, FAILING)
    index = project.mkdir("site") / "index.html"
    index.write_text("<!doctype html><h1>Mine</h1>")
    run = project.runpytest("--dpaudit-reports=site")
    assert run.ret == pytest.ExitCode.USAGE_ERROR
    run.stderr.fnmatch_lines(["*index.html would be overwritten*"])
    assert (index.read_text(), witnesses(project)) == ("<!doctype html><h1>Mine</h1>", [])


def test_a_hypothesis_test_reports_its_final_example_and_stores_nothing(project):
    write(
        project,
        """
from hypothesis import given, settings, strategies

@settings(derandomize=True, deadline=None, database=None)
@given(strategies.sampled_from([0.5, 1.0]))
def test_claim(epsilon):
    assert_no_violation(leaky, BITS, epsilon)
""",
    )
    run = project.runpytest()
    run.assert_outcomes(failed=1)
    assert re.findall(r"^((?i:violation)).* test_mine", run.stdout.str(), re.M) == ["VIOLATION"]
    assert witnesses(project) == []


def test_each_call_and_kind_of_test_has_a_witness_of_its_own(project):
    write(
        project,
        """
import dtol
from dpaudit.testing import check_learner

def test_twice():
    dpaudit.testing.assert_within_budget(lambda x, rng: x + rng.laplace(), BITS, 1.0, pairs=2)
    assert_no_violation(sound, BITS, 1.0)
    assert_no_violation(leaky, BITS, 1.0)

def test_conforms():
    check_learner(dtol.RNMFTNL(epsilon=8.0), epsilon=1.0, horizon=3)

class Case(unittest.TestCase):
    def test_claim(self):
        assert_no_violation(leaky, BITS, 1.0)
""",
    )
    project.runpytest().assert_outcomes(failed=3)
    stems = [name.split("--")[0].removesuffix(".json") for name in witnesses(project)]
    assert stems == ["case-test_claim", "test_conforms", "test_twice-audit-2"]
    assert project.runpytest().stdout.str().count("This witness is already stored") == 3


def test_the_witness_is_found_from_another_folder(project, monkeypatch):
    write(project, FAILING)
    project.runpytest()
    monkeypatch.chdir(project.mkdir("elsewhere"))
    run = project.runpytest("../test_mine.py", "--rootdir=.")
    run.stdout.fnmatch_lines(["*this is a stored witness*"])


def test_the_pages_say_how_each_assertion_of_this_run_came_out(project):
    write(
        project,
        """
def test_control():
    assert_violation(leaky, BITS, 1.0)

def test_blind():
    assert_no_violation(sound, BITS, 1.0, samples=1_000, must_detect=0.01)
""",
    )
    project.runpytest("--dpaudit-reports=out").assert_outcomes(passed=1, failed=1)
    index = project.path / "out" / "index.html"
    assert "passed: violation, as expected" in index.read_text()
    assert "FAILED: underpowered" in index.read_text()
    assert "1 did not come out as expected" in index.read_text()
    assert "FAILED: underpowered" in next(project.path.glob("out/*blind*.html")).read_text()

    project.runpytest("--dpaudit-reports=out", "-k", "control").assert_outcomes(passed=1)
    this_run, earlier = index.read_text().split("Other reports in this folder")
    assert "1 audit: 1 with a violation. Each came out as expected." in this_run
    assert "test_blind" in earlier


def test_under_xdist_every_audit_reaches_the_table_the_index_and_its_witness_file(project):
    write(
        project,
        """
@pytest.mark.parametrize("name", ["../<b>", "../<B>"])
def test_claim(name):
    assert_no_violation(leaky, BITS, 1.0)

def test_sound():
    dpaudit.testing.assert_proved(sound, BITS, 1.0)

def test_blind():
    assert_no_violation(sound, BITS, 1.0, samples=1_000, must_detect=0.01, trace=False)
""",
    )
    run = project.runpytest_subprocess(
        "-pxdist", "-n2", "--dpaudit-reports=out", "--dpaudit-seed=5"
    )
    run.assert_outcomes(passed=1, failed=3)
    run.stdout.fnmatch_lines(
        [
            "UNDERPOWERED *::test_blind",
            *2 * ["VIOLATION *"],
            "proved *::test_sound proof",
            "A proof *",
        ]
    )
    assert len(witnesses(project)) == 2
    reports = {file: json.loads(file.read_text()) for file in project.path.glob("out/*.json")}
    assert [report["seed"] for report in reports.values()] == [5] * 4
    index = (project.path / "out" / "index.html").read_text()
    assert all(f"{file.stem}.html" in index for file in reports)
    assert "../<b>" not in index

    violated = next(file for file, report in reports.items() if report["violated"])
    replayed = project.run("dpaudit", "replay", violated)
    assert replayed.ret == 1, replayed.stderr.str()


def test_an_audit_that_now_has_no_verdict_leaves_no_pass_in_the_reports(project):
    test = "def test_claim(): assert_no_violation({}, BITS, 1.0, samples=2000)"
    write(project, test.format("sound"))
    project.runpytest("--dpaudit-reports=out").assert_outcomes(passed=1)
    write(project, test.format("lambda x, rng: 1 / 0"))
    project.runpytest("--dpaudit-reports=out").stdout.fnmatch_lines(["NO VERDICT *test_claim"])
    assert sorted(os.listdir(project.path / "out")) == ["index.html", "table.tex"]
    assert "1 audit: 1 with no verdict" in (project.path / "out/index.html").read_text()
