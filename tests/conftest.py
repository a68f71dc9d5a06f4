"""Fixtures for every black-box test. Some support modules add their own."""

import os

import pytest

from support.agent import Host

PLUGINS = ("files", "puppet_server", "mock_server", "notify_socket", "throwaway", "guest")
pytest_plugins = [f"support.{name}" for name in PLUGINS]

# The directories in the order in which they run, each with the costly fixtures that its tests may use.
DIRECTORIES = {
    "local": set(),
    "mock_server": {"mock_server"},
    "with_puppet": {"mock_server"},
    "system": {"mock_server", "mount", "throwaway", "twins"},
    "reliability": {"mock_server", "mount", "throwaway", "twins", "puppet_server"},
    "server": {"mock_server", "mount", "throwaway", "twins", "puppet_server"},
    "guest": {"mock_server", "mount", "throwaway", "twins", "puppet_server", "guest"},
}
# They need no server, and are in its lane so that both lanes take about as long.
BESIDE_THE_SERVER = {
    "test_differential.py",
    "test_facts.py",
    "test_package_rpm.py",
    "test_service_systemd.py",
    "test_stored_samples.py",
}


def pytest_addoption(parser):
    parser.addoption("--lane", choices=("server", "rest"), help="the half with the real server, or the other")


def pytest_collection_modifyitems(config, items):
    items.sort(key=lambda item: list(DIRECTORIES).index(item.path.parent.name))
    if lane := config.getoption("lane"):
        items[:] = [item for item in items if lane_of(item) == lane]


def lane_of(item):
    return "server" if "puppet_server" in item.fixturenames or item.path.name in BESIDE_THE_SERVER else "rest"


def pytest_runtest_setup(item):
    directory = item.path.parent.name
    forbidden = DIRECTORIES["guest"] - DIRECTORIES[directory]
    if used := forbidden.intersection(item.fixturenames):
        pytest.fail(f"tests/{directory} promises to need none of {sorted(used)}; move this test", pytrace=False)


def pytest_configure():
    if "RAGENT_TEST_ISOLATED" not in os.environ:
        raise pytest.UsageError("use tests/quick or tests/run, which keep these tests away from this machine")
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
