"""Each kind of claim, through the commands and claim files."""

import json
import math
from pathlib import Path

import pytest
from scipy import stats

from dpaudit import ZCDP, GaussianDP, PrivacyProfile, RenyiDP
from dpaudit.claim_files.claims import build_claim
from dpaudit.claim_files.planning import plan_audits
from dpaudit.claims import ApproximateDP, PureDP
from dpaudit.subjects.loading import name_subject

GAUSS = """
import dpaudit

@dpaudit.batched
def noisy(x, rng, size, scale=1.0):
    return x + rng.normal(scale=scale, size=size)

def calibrated(x, rng, mu=None, rho=None, epsilon=None, order=None, rounds=1, distance=1):
    return 0
"""
ACCOUNTANT = "import dpaudit\ndelta_at = dpaudit.GaussianDP(1).delta_at"
CHECK = "check gauss.py:noisy --neighbours pairs --with pairs=[[0,1]] --samples 4000 --seed 0"
LOSSES = "[neighbours]\nn_actions = 2\nhorizon = 4\n"
VECTORS = '[neighbours]\nkind = "vectors"\nsize = 2\n'
CALIBRATED = '"gauss.py:calibrated"'
POINTS = ((0.0, 0.4), (1.0, 0.13))


@pytest.fixture(autouse=True)
def _gauss(project):
    project("gauss.py", GAUSS)
    project("accountant.py", ACCOUNTANT)


@pytest.mark.parametrize(
    ("flags", "kind"),
    [
        ("--mu 1", "gaussian"),
        ("--rho 0.5", "zcdp"),
        ("--order 2 --epsilon 1", "renyi"),
        ("--profile accountant.py:delta_at", "profile"),
    ],
)
def test_a_violation_replays_under_its_own_claim_with_no_accountant(cli, flags, kind):
    done = cli(f"{CHECK} {flags} --set scale=0.3 --alpha 1e-6 --json --out out")
    found = json.loads(done.stdout)
    assert (done.returncode, found["guarantee"]["kind"]) == (1, kind)
    Path("accountant.py").unlink()
    (report,) = Path("out").glob("*.json")
    for setting, status in [("", 1), ("--set scale=1", 0)]:
        again = cli(f"replay {report} --seed 0 --json {setting}")
        assert again.returncode == status, again.stderr
        assert json.loads(again.stdout)["guarantee"] == found["guarantee"]


def test_replay_changes_a_parameter_or_the_kind_of_claim(cli):
    cli(f"{CHECK} --epsilon 1 --delta 0.01 --out out")
    (report,) = Path("out").glob("*.json")
    for flags, claim in [
        ("--epsilon 2", "epsilon = 2, delta = 0.01"),
        ("--rho 2", "zCDP with rho = 2"),
        ("--profile [[0,0.4],[1,0.13]]", "a privacy profile with delta = 0.13 at epsilon = 1"),
    ]:
        assert f"claims {claim}" in cli(f"replay {report} {flags}").stdout


def test_trace_takes_a_claim(cli):
    trace = "trace gauss.py:noisy --neighbours pairs --with pairs=[[0,1]] --seed 0"
    assert [cli(f"{trace} --rho {rho}").returncode for rho in (0.5, 0.49)] == [0, 1]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "state one claim: --epsilon (alone, with --delta or with --order), --mu, --rho or"),
        ("--mu 1 --epsilon 1", "got --epsilon and --mu"),
        ("--mu 1 --delta 1e-5", "got --delta and --mu"),
        ("--order 2", "got --order"),
        ("--order 1 --epsilon 1", "order must be finite and above 1"),
        ("--mu nan", "mu must be finite"),
        ("--profile gone.csv", "--profile: gone.csv is neither a file"),
        ("--profile accountant.py:delta", "did you mean 'delta_at'"),
        ("--profile gauss.py:calibrated", "the privacy profile failed at epsilon = 0"),
        ("--profile [[0,0.1],[1,0.2]]", "must never rise"),
        ("--profile [0.1,0.2]", "(epsilon, delta) points"),
    ],
)
def test_a_bad_claim_gets_no_verdict_and_a_reason(cli, flags, message):
    done = cli(f"{CHECK} {flags}")
    assert done.returncode == 2
    assert message in done.stderr


@pytest.mark.parametrize(
    "text",
    [
        "0,0.4\n1,0.13\n",
        "\ufeffEpsilon;Delta\r\n0;0,4\r\n1;0,13\r\n",
        ",delta,epsilon\n0,0.4,0\n1,0.13,1\n",
        "From the accountant\n# eps,δ\n1,1.3e-1\n0,0.4\n",
    ],
)
def test_a_profile_is_read_from_a_table_as_people_save_it(project, text):
    assert build_claim({"profile": str(project("curve.csv", text))}).points == POINTS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,0,0.4\n1,1,0.13\n", "columns named epsilon and delta"),
        ("epsilon,delta\n", "rows of two numbers"),
        ("d,e\n0.4,0\n", "row 1 should hold an epsilon and a delta, not 'd' and 'e'"),
        ("epsilon,delta\n0,0.4\n1,\n", "row 3 should hold"),
        ("epsilon,delta\n0,0,4\n1,0,13\n", "row 2 has more cells than the header"),
        ("0,0\n" * 11_000, "limit of 10,000 points"),
    ],
    ids=lambda value: value[:20],
)
def test_a_doubtful_table_of_points_is_refused(project, text, message):
    with pytest.raises(ValueError, match=f"^profile: curve.csv: .*{message}"):
        build_claim({"profile": str(project("curve.csv", text))})


def test_a_suite_of_mixed_claims_is_run_and_listed(cli, project, write_claim):
    project("claims/curve.csv", "0,0.4\n1,0.13\n")
    keys = {"subject": '"../gauss.py:noisy"', "epsilon": None}
    write_claim("claims/swept.toml", "[sweep]\nmu = [1, 2]", **keys)
    write_claim("claims/table.toml", profile='"curve.csv"', **keys)
    write_claim("claims/zcdp.toml", rho=0.05, expect='"violation"', **keys)
    done = cli("run claims --out out")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "claims mu = 2" in done.stdout
    assert "| violation | zCDP with rho = 0.05 | 0.1" in Path("out/summary.md").read_text()
    index = Path("out/index.html").read_text(encoding="utf-8")
    assert all(cell in index for cell in (">μ = 2<", ">ρ = 0.05<", ">profile<", "<img"))
    project("claims/curve.csv", "0,0.5\n1,0.13\n")
    lines = cli("run claims --out out --resume").stdout.splitlines()
    assert [line.endswith("(kept)") for line in lines[:4]] == [True, True, False, True]


@pytest.mark.parametrize(
    ("keys", "sweep", "claim", "settings"),
    [
        ({}, "mu = [2]", GaussianDP(2), {"mu": 2}),
        ({}, "rho = [2]", ZCDP(2), {"rho": 2}),
        ({}, "profile = [[[0, 0.4], [1, 0.13]]]", PrivacyProfile(POINTS), {}),
        ({"order": 2}, "epsilon = [3]\norder = [4]", RenyiDP(4, 3), {"order": 4, "epsilon": 3}),
        ({"mu": 1}, "set.mu = [2]", GaussianDP(1), {"mu": 2}),
        ({"rho": 1}, "epsilon = [2]", ZCDP(1), {"epsilon": 2}),
        # As released: beside an epsilon, these names are the subject's.
        ({"epsilon": 1}, "mu = [2]", PureDP(1), {"epsilon": 1, "mu": 2}),
        ({"epsilon": 1}, "order = [2]", PureDP(1), {"epsilon": 1, "order": 2}),
        ({}, "rho = [2]\nepsilon = [1]", PureDP(1), {"epsilon": 1, "rho": 2}),
    ],
    ids=str,
)
def test_a_swept_key_goes_to_the_claim_only_if_that_kind_has_it(
    write_claim, keys, sweep, claim, settings
):
    keys = {"subject": CALIBRATED, "epsilon": None} | keys
    (audit,) = plan_audits([write_claim("a.toml", f"[sweep]\n{sweep}", **keys)])
    assert (audit.guarantee, audit.source.settings) == (claim, settings)


@pytest.mark.parametrize(("key", "relation"), [("rounds", LOSSES), ("distance", VECTORS)])
def test_a_swept_key_that_relations_gained_still_reaches_a_subject_that_has_it(
    write_claim, key, relation
):
    def homes(subject, stated=""):
        path = write_claim("a.toml", f"{relation}{stated}[sweep]\n{key} = [2]", subject=subject)
        source = plan_audits([path])[0].source
        return source.settings.get(key), source.neighbours.get(key)

    assert homes(CALIBRATED) == (2, None)
    assert homes(CALIBRATED, f"{key} = 1\n") == (None, 2)
    assert homes('"gauss.py:noisy"') == homes('"tree"') == (None, 2)


@pytest.mark.parametrize(
    ("name", "settings", "claim", "handed"),
    [
        ("tree", {}, GaussianDP(0.7), {"mu": 0.7}),
        ("tree", {}, ZCDP(2), {"mu": 2}),
        ("tree", {}, RenyiDP(8, 1), {"mu": 0.5}),
        ("tree", {}, PrivacyProfile(GaussianDP(0.5).delta_at), {"mu": 0.5}),
        ("tree", {}, ApproximateDP(1, 1e-5), {"epsilon": 1}),
        ("tree", {"noise": "gaussian"}, ApproximateDP(1, 0.126937), {"mu": 1}),
        ("tree", {"mu": 3}, PureDP(1), {}),
        ("tree", {"noise_scale": 3}, GaussianDP(1), {}),
        ("tree", {"noise": "laplace"}, ZCDP(math.tanh(0.5)), {"epsilon": 1}),
        # Randomized response that is right with chance Phi(mu / 2) just meets mu-Gaussian DP.
        ("rnm-ftnl", {}, GaussianDP(2 * stats.norm.ppf(math.e / (1 + math.e))), {"epsilon": 1}),
        ("hedge", {}, GaussianDP(1), {}),
    ],
    ids=str,
)
def test_a_built_in_learner_gets_the_least_noise_that_meets_the_claim(
    name, settings, claim, handed
):
    given = name_subject(name, settings, claim).settings
    assert {key: given[key] for key in given.keys() - settings} == pytest.approx(handed, rel=1e-5)
