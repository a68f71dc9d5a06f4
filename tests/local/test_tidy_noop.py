"""A tidy goes by the run's noop, whatever else the run has written."""

from support.agent import res
from support.puppet_server import write_files


def test_noop_reports_an_emptied_directory_after_another_resource_has_written(host):
    write_files(host.files, {"logs/old/file": ""})
    write_files(host.state, {"confdir/puppet.conf": "[main]\nnoop = true\n"})
    logs = host.files / "logs"
    written = res("File", host.files / "written", content="x", noop=False)
    host.apply(written, res("Tidy", logs, recurse=True, rmdirs=True, require=f"File[{host.files}/written]"))
    assert (host.files / "written").exists() and (logs / "old/file").exists()
    assert {f"File[{logs}/old/file]", f"File[{logs}/old]", f"File[{logs}]"} <= host.events().keys()
