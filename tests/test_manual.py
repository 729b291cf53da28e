"""The Python examples of the manual's general pages run as they are printed."""

import importlib
import re
from functools import reduce
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    "page", ["README.md", "docs/auditing.md", "docs/claims.md", "docs/method.md", "docs/tables.md"]
)
def test_examples_run(page):
    text = (ROOT / page).read_text(encoding="utf-8")
    examples = re.findall(r"^```python\n(.*?)^```$", text, flags=re.MULTILINE | re.DOTALL)
    names = {"__name__": "manual"}
    exec("\n".join(examples), names)
    assert names["result"].samples > 0


def test_links_lead_to_files():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    links = [
        page.parent / target
        for page in pages
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    ]
    assert links
    assert [link for link in links if not link.exists()] == []


def test_each_dotted_name_in_the_manual_needs_only_a_plain_import():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    text = "".join(page.read_text(encoding="utf-8") for page in pages)
    names = sorted(set(re.findall(r"(?<!from )\b(?:dpaudit|dtol)(?:\.[A-Za-z_]\w*)+", text)))
    assert len(names) > 30
    # A module that another test has loaded would pass by accident, but for the list of exports.
    for name in names:
        package, attribute, *rest = name.split(".")
        module = importlib.import_module(package)
        assert attribute in module.__all__, name
        reduce(getattr, [attribute, *rest], module)
