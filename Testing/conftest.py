"""What every test shares: the real data, and the rule on skipping."""

import os
from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail any test that skips, unless it is marked gpu")


def _fail_if_skipped(report, config):
    if report.skipped and config.getoption("--no-skips"):
        report.outcome = "failed"
        report.longrepr = f"Only GPU tests may skip here: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    return report if item.get_closest_marker("gpu") else _fail_if_skipped(report, item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _fail_if_skipped((yield), collector.config)


@pytest.fixture(scope="session")
def real_data():
    """The folder that holds `acdc/`, `sunnybrook/` and the other real cohorts."""
    folder = os.environ.get("PHASEFLOW_DATA")
    if not folder:
        pytest.skip("needs real MRI: set PHASEFLOW_DATA to a folder that holds acdc/ and sunnybrook/")
    if not Path(folder).is_dir():
        pytest.fail(f"PHASEFLOW_DATA names {folder}, which is not a folder")
    return Path(folder).resolve()
