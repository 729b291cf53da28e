import re

import pandas as pd

from dpaudit.study import run_study


def test_the_quick_study_reports_what_its_tables_hold(tmp_path):
    messages = []
    page = run_study(tmp_path, quick=True, progress=messages.append).read_text(encoding="utf-8")
    assert len(messages) == page.count("<h2") == page.count("<img") == 4
    assert all(
        link.startswith(("#", "data:")) for link in re.findall(r'(?:src|href)="(.{9})', page)
    )
    assert "Draw no conclusion" in page
    assert len(list(tmp_path.glob("*.pdf"))) == 4

    fits = pd.read_csv(tmp_path / "groups-fits.csv").set_index(["of", "factor"])
    assert f"its exponent is {fits['exponent']['rnm-ftnl', 'number of groups']:.2f}" in page

    winners = pd.read_csv(tmp_path / "worst-case.csv")
    assert f"the largest ratio is {winners['exact_ratio'].max():.2f}" in page
    # Three means of 500 replicas: each is 5 standard errors off with probability about 1e-5.
    errors = (winners["fresh_ratio"] - winners["exact_ratio"]) / winners["fresh_standard_error"]
    assert errors.abs().max() < 5

    audits = pd.read_csv(tmp_path / "price.csv")
    assert audits["alpha"].sum() <= 0.05 + 1e-12
    assert audits.query("learner == 'ftl'")["violated"].all()
    assert not audits.query("calibrated")["violated"].any()
    assert page.count(">violation (") == audits["violated"].sum()
