"""Fixtures for every black-box test. A support module whose name is in PLUGINS adds its own."""

import os
from pathlib import Path

import pytest

from support.agent import Host

PLUGINS = ["files", "puppet_server", "stand_in", "throwaway", "guest"]
pytest_plugins = [f"support.{name}" for name in PLUGINS if (Path(__file__).parent / f"support/{name}.py").exists()]


def pytest_configure():
    if "RAGENT_TEST_ISOLATED" not in os.environ:
        raise pytest.UsageError("start these tests with tests/run, which keeps them away from this machine")
    os.umask(0o022)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    """In CI, a test that can't run has failed."""
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"could not run: {report.longrepr}"


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path / "ragent")
