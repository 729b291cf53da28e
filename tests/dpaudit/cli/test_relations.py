"""Streams, vectors, groups of rounds and tables, through the commands and claim files."""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from dpaudit.claim_files.frame_files import read_frame
from dpaudit.claim_files.planning import plan_audits
from dpaudit.claim_files.relations import build_relation

SUBJECTS = """
import numpy as np
import dpaudit

@dpaudit.batched
def total(x, rng, size, scale=0.25):
    return np.sum(x[..., 0]) + rng.laplace(scale=scale, size=size)

@dpaudit.batched
def ages(table, rng, size):
    assert table.age.dtype == float and table.city.map(type).eq(str).all()
    return table.age.sum() + rng.laplace(size=size)
"""
QUICK = "--epsilon 1 --samples 6000 --seed 0 --stop-early --out out"
COLUMNS = {"age": (0, 100), "city": ["Rome", "NA", "007"], "label": [0, 1]}
CLEAN = pd.DataFrame({"age": [30.5, 7], "city": ["NA", "007"], "label": [1, 0]})


def only_report():
    (path,) = Path("out").glob("*.json")
    return path, json.loads(path.read_text())


@pytest.mark.parametrize(
    ("options", "relation"),
    [
        ("--neighbours vectors --with size=2 --with norm=l2 --with distance=2", "l2 distance"),
        ("--neighbours streams --with dimension=2 --horizon 3 --with radius=2", "at most 2;"),
        ("--actions 2 --horizon 4 --with rounds=2", "up to 2 rounds"),
    ],
)
def test_a_violation_replays_under_its_own_relation(cli, project, options, relation):
    project("mine.py", SUBJECTS)
    assert cli(f"check mine.py:total {QUICK} {options}").returncode == 1
    again = cli("replay --seed 0 --json", only_report()[0])
    assert again.returncode == 1
    assert relation in json.loads(again.stdout)["relation"]


def test_a_report_around_a_csv_says_that_it_holds_the_data_and_replays_without_it(cli, project):
    project("mine.py", SUBJECTS)
    project("people.csv", "name,age,city,label\nSecret,30.5,NA,1\nSecret,7,007,0\n")
    options = f"--neighbours data-frames --with around=people.csv {QUICK}"
    found = cli(f"check mine.py:ages {options} --with", f"columns={COLUMNS}")
    assert found.returncode == 1
    assert "skipped 'name'" in found.stderr
    path, report = only_report()
    assert report["holds_user_data"]
    page = path.with_suffix(".html").read_text(encoding="utf-8")
    assert "contains your data" in page
    assert '<div class="beyond">&gt; ' in page
    assert "Secret" not in path.read_text()
    Path("people.csv").unlink()
    assert cli("replay --seed 0", path).returncode == 1


def test_a_claim_file_sweeps_a_table_beside_it_and_notices_an_edit(project, write_claim):
    table = """
        [neighbours]
        kind = "DataFrames"
        around = "people.csv"
        columns = { age = { low = 0, high = 100 }, label = [0, 1] }
        [sweep]
        dirty = [false, true]
    """
    claim = write_claim("claims/ages.toml", table)
    project("claims/people.csv", "age,label\n1,0\n")
    audits = plan_audits([claim])
    relations = [build_relation(audit.source.neighbours) for audit in audits]
    assert [relation.dirty for relation in relations] == [False, True]
    assert relations[0].columns == {"age": (0, 100), "label": [0, 1]}
    project("claims/people.csv", "age,label\n2,0\n")
    assert plan_audits([claim])[0].record.fingerprint != audits[0].record.fingerprint


def read(tmp_path, content, dirty=False):
    (tmp_path / "own.csv").write_bytes(content)
    table = {"columns": COLUMNS, "around": str(tmp_path / "own.csv"), "dirty": dirty}
    return build_relation({"kind": "data-frames", **table}).around


@pytest.mark.parametrize(
    "content",
    [
        b"age,city,label\n30.5,NA,1\n7,007,0",
        b'\xef\xbb\xbf,label, city ,age\r\n0,1.0,"NA",30.5\r\n\r\n1,0, 007,7\r\n,,,\r\n',
        b"age;city;label\n30.5;NA;1\n7.000;007;0",
        b"age,city,label\n30.500,NA,1\n7.000,007,0",
        b"People by age\n\nAge;CITY;label\n30,5;NA;TRUE\n7;007;FALSE\n",
        "age\tcity\tlabel\n3.05e1\tNA\t1\n7\t007\t0\n".encode("utf-16"),
    ],
)
def test_a_csv_reads_the_same_however_it_was_saved(tmp_path, content):
    pd.testing.assert_frame_equal(read(tmp_path, content), CLEAN)


def test_dirt_in_a_csv_is_pointed_out_and_an_accent_is_none(tmp_path):
    path, notes = tmp_path / "own.csv", []
    path.write_text("city,age\nMalmo\u0308,7\nSource: census\n", encoding="utf-8")
    table = read_frame(str(path), {"age": (0, 100), "city": ["Malm\xf6"]}, True, notes.append)
    assert table.city[2] == "Malm\xf6"
    assert notes == [
        f"{path}: kept as dirty values: 1 in 'age' (from row 3), 1 in 'city' (from row 3)"
    ]


def test_a_dirty_csv_keeps_its_dirt(tmp_path):
    table = read(tmp_path, b"age,city,label\n,Oslo,2\n-inf,,N/A\n", dirty=True)
    dirt = {"age": [None, -float("inf")], "city": ["Oslo", None], "label": [2, None]}
    pd.testing.assert_frame_equal(table, pd.DataFrame(dirt))


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (b"ages,city,label\n1,NA,0", "no columns named 'age'; did you mean 'ages'"),
        (b"age,city,label\n", "no rows"),
        (b"age,age,city,label\n1,1,NA,0", "2 columns named 'age'"),
        (b"age,city,label\n1,NA,0\n\n,NA,0", "row 4 of column 'age', a missing value .*dirty"),
        (b"age,city,label\nold,NA,0", "row 2 of column 'age', 'old' is not a number"),
        (b"age,city,label\n1,Oslo,0", "'Oslo' is not among its values"),
        (b"age,city,label\n1,Troms\xf8,0", "save the file as CSV in UTF-8"),
        (b'age,city,label\n"1,000",NA,0', "decimal comma, or one between thousands"),
        (b"age;city;label\n1.000;NA;0", "decimal point, or one between thousands"),
        (b"age\tcity\tlabel\n0,5\tNA\t0\n1.000\tNA\t0", "row 3 .*decimal point"),
        (b"city,label,age\nNA,0,7\nNA,0,30,5", "row 3 has more cells than the header"),
        (b"name,age,city,label\nAnn,7,NA,0\nTotal,7,NA,0", "row 3, 'Total', looks like a summary"),
    ],
)
def test_a_csv_that_does_not_fit_is_refused_with_the_cause(tmp_path, content, problem):
    with pytest.raises(ValueError, match=f"own.csv: .*{problem}"):
        read(tmp_path, content)


def test_pandas_loads_only_for_tables():
    program = """
import sys, dpaudit
from dpaudit.claim_files.relations import build_relation
from dpaudit.storage.describing import relation_table
from dpaudit.storage.values import to_json
relation = build_relation({"kind": "streams", "dimension": 1, "horizon": 2})
to_json(relation_table(relation))
dpaudit.audit(lambda x, rng: x[0, 0] + rng.normal(), relation, 1.0, samples=500)
sys.exit("pandas" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
