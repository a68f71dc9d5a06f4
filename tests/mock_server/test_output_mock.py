"""What a run with a server prints."""

import re

from support.agent import res
from support.mock_server import failure


def test_the_error_that_ended_a_run_is_not_crowded_out_by_earlier_ones(host, mock_server):
    mock_server.files["production"] = {f"pluginfacts/broken{number}.json": b"{" for number in range(25)}
    mock_server.persistent["catalog"] = failure(500, "Syntax error")
    assert "Syntax error" in host.run("--test").expect(1).output.splitlines()[-2]
    told = host.run("status").expect(2).output
    assert "Syntax error" in told and "earlier, and then:" in told and "the server gave no catalog" in told


def test_summarize_shows_where_the_time_went(host, mock_server):
    mock_server.serve(res("Notify", "quick"), res("Exec", "nap", command="/bin/sleep 0.3"))
    output = host.run("--test", "--summarize").expect(2).output
    assert "Resources:\n" in output and "Config retrieval:" in output
    steps = {name: float(time) for time, name in re.findall(r"^ +([\d.]+) s +\d+%  (.+)$", output, re.M)}
    assert {"start", "pluginsync", "facts", "server", "type exec", "type notify", "report"} <= steps.keys()
    assert steps.pop("total") >= steps["type exec"] >= 0.3
    slowest = re.findall(r"^ +([\d.]+) s  (\S+)$", output.split("Slowest resources:\n")[1], re.M)
    assert len(slowest) == 5 and "Exec[nap]" in dict(map(reversed, slowest))
    assert slowest == sorted(slowest, key=lambda row: -float(row[0]))
