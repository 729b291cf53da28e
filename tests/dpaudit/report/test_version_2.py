"""Samples of the second format, which later releases must go on reading. Do not rewrite them."""

import json
import shutil
from pathlib import Path

import pytest

from dpaudit.report import read_report
from dpaudit.storage.ledgers import ledger_from_json

SAMPLES = Path(__file__).with_name("version-2")
REPORTS = sorted(path.name for path in SAMPLES.glob("*.json"))


def holds(found, stored):
    """Whether all that was stored is in `found`, which may hold more."""
    if not isinstance(stored, dict):
        is_list = isinstance(stored, list) and len(found) == len(stored)
        return all(map(holds, found, stored)) if is_list else found == stored
    return all(holds(found[key], stored[key]) for key in stored.keys() - {"format_version"})


@pytest.mark.parametrize("name", REPORTS)
def test_a_report_opens_whole_and_replays_to_its_verdict(cli, name):
    shutil.copytree(SAMPLES, ".", dirs_exist_ok=True)
    stored = json.loads(Path(name).read_text(encoding="utf-8"))
    assert stored["format_version"] == 2
    assert holds(json.loads(read_report(name).text()), stored)
    done = cli(f"replay {name} --seed 0 --samples 50000")
    assert done.returncode == stored["violated"], done.stderr


def test_a_claim_file_means_what_it_meant(cli):
    shutil.copytree(SAMPLES, ".", dirs_exist_ok=True)
    done = cli("run claim.toml --out new")
    assert done.returncode == 0
    assert "\nNoise of scale 1 does not give mu = 0.5." in done.stdout
    old, new = read_report("claim.json"), read_report("new/claim.json")
    assert (new.guarantee, new.relation) == (old.guarantee, old.relation)
    assert new.traced.mu == pytest.approx(old.traced.mu)


def test_a_ledger_on_its_own_opens():
    stored = json.loads((SAMPLES.parents[1] / "storage" / "ledger-v1.json").read_text())
    ledger = ledger_from_json(stored)
    assert (ledger.status, ledger.mu, ledger.second, ledger.lines[0].line) == ("over", 1, 1, 8)
