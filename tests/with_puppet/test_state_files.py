"""Puppet reads what ragent leaves behind, and the reverse."""

import json
import subprocess

from support.agent import Host, Oracle, res

AWKWARD = ["a: b", "#c", 'it\'s "d"', "e\nf", "g\t\x01\x7f", "\x85\u2028\ufeff", "größe 🙂", " h ", "- ]", "i" * 2000]
WORDS = ["yes", "null", "~", "0644", "1e3", "12:30", "2026-01-02", ":symbol", "", "<<", "=", "!tag", "*alias"]

LOAD = """
require 'puppet'; require 'json'
Puppet.initialize_settings(['--confdir', ARGV[0], '--vardir', ARGV[0]])
load = ->(name, *classes) { Puppet::Util::Yaml.safe_load_file(File.join(ARGV[0], name), classes) }
text = File.read(File.join(ARGV[0], 'vardir/state/last_run_report.yaml'))
report = Puppet::Transaction::Report.convert_from(:yaml, text)
puts JSON.generate(
  events: report.resource_statuses.values.select(&:changed).to_h { |it| [it.title, it.events[0].desired_value] },
  exit_status: report.exit_status,
  summary: load.('publicdir/last_run_summary.yaml')['resources'],
  state: load.('vardir/state/state.yaml', Symbol, Time).select { |_, it| it[:synced].is_a?(Time) }.keys,
)
"""


def test_ruby_loads_the_report_summary_and_state_with_awkward_titles(host):
    messages = {title: title for title in AWKWARD} | {f"word {n}": word for n, word in enumerate(WORDS)}
    resources = [res("Notify", title, message=message) for title, message in messages.items()]
    for _ in range(2):
        assert "corrupt" not in host.apply(*resources).expect(2).output
    loaded = json.loads(subprocess.check_output(["ruby", "-E", "utf-8", "-e", LOAD, host.state]))
    assert loaded["events"] == messages
    assert (loaded["exit_status"], loaded["summary"]["changed"]) == (2, len(messages))
    assert set(loaded["state"]) == {f"Notify[{title}]" for title in messages}


def test_schedules_and_audits_carry_over_from_puppet_and_back(tmp_path):
    ragent, puppet = Host(tmp_path), Oracle(tmp_path)
    (ragent.files / "a").touch()
    audited = res("File", ragent.files / "a", audit=["ensure", "mode", "owner", "content"])
    first, second, third = ([res("Notify", f"{n} {title}", schedule="once") for title in AWKWARD] for n in range(3))

    def ran(agent, *resources):
        assert (
            "corrupt" not in agent.apply(audited, res("Schedule", "once", period="daily"), *resources).expect(2).output
        )
        return set(agent.events())

    assert ran(puppet, *first) == {f"Notify[0 {title}]" for title in AWKWARD}
    assert ran(ragent, *first, *second) == {f"Notify[1 {title}]" for title in AWKWARD}
    assert ran(puppet, *first, *second, *third) == {f"Notify[2 {title}]" for title in AWKWARD}
