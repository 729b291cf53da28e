"""The wheel is whole, and light to import."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
HEAVY = {
    "dask",
    "distributed",
    "hypothesis",
    "loky",
    "matplotlib",
    "pandas",
    "pydantic",
    "pytest",
    "scipy.stats",
    "statsmodels",
}


def run(*command, status=0, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def files_of_the_packages(folder):
    return {
        path.relative_to(folder)
        for package in ("dpaudit", "dtol")
        for path in (folder / package).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts and not path.name.startswith(".")
    }


def test_the_wheel_holds_every_file_and_both_commands_work_from_it(tmp_path):
    pytest.importorskip("build")
    site = tmp_path / "site"
    run(sys.executable, "-m", "build", "--no-isolation", "--wheel", "--outdir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    offline = ["--no-deps", "--no-index", "--no-compile", "--disable-pip-version-check"]
    run(sys.executable, "-m", "pip", "install", *offline, "--target", site, wheel)

    installed = files_of_the_packages(site)
    assert installed == files_of_the_packages(ROOT)
    assert {".html", ".css", ".pyi", ".typed"} <= {path.suffix for path in installed}
    assert not {"tests", "audits", "benchmarks"} & {path.name for path in site.iterdir()}

    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    origins = "import dpaudit, dtol; print(dpaudit.__file__, dtol.__file__, sep='\\n')"
    for origin in run(sys.executable, "-c", origins, **outside).stdout.splitlines():
        assert Path(origin).is_relative_to(site)

    (tmp_path / "losses.csv").write_text("1,0\n1,0\n1,0\n")
    played = run(site / "bin/dtol", "play", "losses.csv", "--learner", "ftl", "--json", **outside)
    assert json.loads(played.stdout)["actions"][1:] == [1, 1]
    check = "check ftl --epsilon 1 --actions 2 --horizon 3 --samples 5000 --seed 0 --out reports"
    assert "VIOLATION" in run(site / "bin/dpaudit", *check.split(), status=1, **outside).stdout
    assert "<html" in (tmp_path / "reports/ftl.html").read_text(encoding="utf-8")


def modules_loaded_by(code):
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    return set(run(sys.executable, "-c", f"{report}\n{code}").stderr.split())


def test_a_plain_audit_imports_no_heavy_library():
    loaded = modules_loaded_by(
        "import dpaudit, dtol\n"
        "dpaudit.audit(dtol.RNMFTNL(epsilon=1.0), dpaudit.LossSequences(3, 7), epsilon=1.0,"
        " samples=20_000, rng=0)"
    )
    assert "dpaudit.auditing" in loaded
    assert not loaded & HEAVY


@pytest.mark.parametrize("command", ["dpaudit", "dtol"])
def test_help_does_not_even_import_numpy(command):
    loaded = modules_loaded_by(f"sys.argv[1:] = ['--help']\nfrom {command}.cli import main\nmain()")
    assert "typer" in loaded
    assert not loaded & (HEAVY | {"numpy"})
