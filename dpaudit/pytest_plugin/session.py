"""Hands each test its settings, and gathers what its audits found."""

import contextlib
import itertools
import shlex
import sys
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from dpaudit.pytest_plugin.table import NO_VERDICT, Row, row_of, row_without_verdict, table_lines
from dpaudit.testing.context import AssertionOutcome, AuditRecord, RunningTest, audit_name, running
from dpaudit.testing.profiles import Profile

WITNESS_FOLDER = "dpaudit-witnesses"
_TEST = pytest.StashKey[RunningTest]()


class AuditPlugin:
    """The hooks of one pytest run."""

    def __init__(
        self, config: pytest.Config, profile: Profile, seed: int, reports: Path | None
    ) -> None:
        self._config = config
        self._profile = profile
        self._seed = seed
        self._reports = reports
        self._rows: list[Row] = []
        self._index_line = ""

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None]:
        item.stash[_TEST] = self._describe(item)
        yield from self.pytest_runtest_call(item)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        with running(item.stash.get(_TEST, RunningTest())):
            yield

    pytest_runtest_teardown = pytest_runtest_call

    # Outermost, so that xfail has had its say on the outcome.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        test = item.stash.get(_TEST, None)
        if test is None:
            return report
        records, test.records = test.records, []
        test.finished |= {record.number for record in records}
        failure = call.excinfo.value if call.excinfo and report.failed else None
        if failure and _is_hypothesis_test(item):
            records = records[-1:]  # The others were steps of its shrinking.
        rows = [self._finish_audit(record, item, report, failure) for record in records]
        if failure and self._reports and call.when != "teardown":
            rows += _withdraw_unfinished(item, self._reports)
        if rows:
            # Plain data on the report is what xdist carries back from a worker.
            vars(report)["dpaudit_rows"] = rows
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._rows += getattr(report, "dpaudit_rows", [])

    def pytest_sessionfinish(self) -> None:
        if self._rows and self._reports and not hasattr(self._config, "workerinput"):
            from dpaudit.report.files import outcomes_in, write_index_of
            from dpaudit.report.outcomes import Outcome

            names = {row[-1] for row in self._rows}
            try:
                ours = [found for found in outcomes_in(self._reports) if found.name in names]
                ours += [
                    Outcome(name, "", None, problem="the test failed before this audit ended")
                    for outcome, *_, name in self._rows
                    if outcome == NO_VERDICT
                ]
                self._index_line = f"Reports: {write_index_of(self._reports, ours)}"
            except OSError as error:
                self._index_line = f"The index of reports could not be written: {error}"

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if not self._rows:
            return
        terminalreporter.section(f"dpaudit: profile {self._profile.name}, seed {self._seed}")
        for line in table_lines(self._rows):
            terminalreporter.line(line)
        if self._index_line:
            terminalreporter.line(self._index_line)

    def _describe(self, item: pytest.Item) -> RunningTest:
        name = _name_in_file(item)
        folder = item.path.parent / WITNESS_FOLDER / item.path.stem
        return RunningTest(
            profile=self._profile,
            seed=self._seed,
            name=name,
            writes_reports=self._reports is not None,
            replay=self._replay_line(item.path, name),
            # Hypothesis calls a test many times and keeps its own failures; ours would confuse it.
            witness_folder=None if _is_hypothesis_test(item) else folder,
        )

    def _replay_line(self, file: Path, name: str) -> str:
        here = self._config.invocation_params.dir
        path = file.relative_to(here) if file.is_relative_to(here) else file
        options = [f"--dpaudit-profile={self._profile.name}", f"--dpaudit-seed={self._seed}"]
        # `python -m pytest` also puts the current folder on the path, which the test may need.
        as_module = sys.argv[0].endswith("__main__.py")
        command = [Path(sys.executable).name, "-m", "pytest"] if as_module else ["pytest"]
        return shlex.join([*command, f"{path}::{name}", *options])

    def _finish_audit(
        self,
        record: AuditRecord,
        item: pytest.Item,
        report: pytest.TestReport,
        failure: BaseException | None,
    ) -> Row:
        """Store the audit's witness and write its report, now that the test's fate is known."""
        outcome, result = record.outcome, record.result
        if outcome is AssertionOutcome.VIOLATED and not _is_caused_by(failure, record.error):
            outcome = AssertionOutcome.CAUGHT
        if outcome is AssertionOutcome.VIOLATED and record.memory:
            _add_section(report, record.memory.keep(result))
        name = _report_name(item, record.number)
        if self._reports:
            from dpaudit.report.files import save_report

            ended = {"outcome": str(outcome), "failed": outcome.failed}
            try:
                save_report(result, self._reports, name, source=record.source, assertion=ended)
            except OSError as error:
                name = f"{name} (its report could not be written: {error})"
        return row_of(name, outcome, result)


def _withdraw_unfinished(item: pytest.Item, folder: Path) -> Iterator[Row]:
    """A failed test's audits that came to no verdict must not keep that of an earlier run."""
    from dpaudit.report.names import file_stem

    test = item.stash[_TEST]
    for number in itertools.count(1):
        name = _report_name(item, number)
        if number > test.audits and not (folder / f"{file_stem(name)}.json").exists():
            return
        if number not in test.finished:
            from dpaudit.report.files import withdraw

            with contextlib.suppress(OSError):
                withdraw(folder, file_stem(name))
            yield row_without_verdict(name)


def _report_name(item: pytest.Item, number: int) -> str:
    file = item.nodeid.partition("::")[0]
    return audit_name(f"{file}::{item.stash[_TEST].name}", number)


def _is_hypothesis_test(item: pytest.Item) -> bool:
    return hasattr(getattr(item, "obj", None), "is_hypothesis_test")


def _name_in_file(item: pytest.Item) -> str:
    """Unlike the node id, this is the same from any root folder and under xdist's groups."""
    nodes = [node for node in item.listchain() if isinstance(node, pytest.Class)]
    return "::".join(node.name for node in (*nodes, item))


def _is_caused_by(failure: BaseException | None, error: AssertionError | None) -> bool:
    while failure is not None and failure is not error:
        failure = failure.__context__
    return failure is not None


def _add_section(report: pytest.TestReport, text: str) -> None:
    # Part of the failure itself, where it has sections, so that --show-capture cannot hide it.
    if hasattr(report.longrepr, "addsection"):
        report.longrepr.addsection("dpaudit", text)  # type: ignore[union-attr]
    else:
        report.sections.append(("dpaudit", text))
