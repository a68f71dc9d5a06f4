"""Fixtures for every black-box test. Some support modules add their own."""

import os

import pytest

from support.agent import Host

pytest_plugins = [f"support.{name}" for name in ("files", "puppet_server", "stand_in", "throwaway", "guest")]


def pytest_addoption(parser):
    parser.addoption("--lane", choices=("server", "rest"), help="only the tests that need the real server, or the rest")


def pytest_collection_modifyitems(config, items):
    if lane := config.getoption("lane"):
        items[:] = [item for item in items if ("puppet_server" in item.fixturenames) == (lane == "server")]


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
