"""Deferred and Sensitive values, beside Puppet 7, Puppet 8 and OpenVox 9."""

import base64
import json

import pytest

from support.agent import res
from support.plugins import deferred, sensitive
from support.throwaway import on_every_release

SECRET = "hunter2"
REDACTION = "Sensitive [value redacted]"
MODULE = "/usr/share/puppet/modules/site/lib/puppet"
FUNCTION = """
Puppet::Functions.create_function(:'site::NAME') do
  dispatch(:run) { param 'TYPE', :argument }
  def run(argument) BODY end
end
"""
FUNCTIONS = {
    "read": ("String", "File.read(argument)"),
    "vault": ("String", f"Puppet::Pops::Types::PSensitiveType::Sensitive.new('{SECRET}')"),
    "length": ("Sensitive", "argument.unwrap.length.to_s"),
    "bytes": ("Any", "argument.bytes.join(',')"),
    "complain": ("String", "Puppet.warning(argument); raise argument"),
}
NOTE = """
require 'puppet/resource_api'
Puppet::ResourceApi.register_type(name: 'note', docs: '', attributes: {
  ensure: { type: 'Enum[present, absent]', desc: '', default: 'present' },
  name: { type: 'String', desc: '', behaviour: :namevar }, text: { type: 'String', desc: '' } })
"""
NOTE_PROVIDER = """
class Puppet::Provider::Note::Note
  def get(_) [] end
  def set(_, changes) changes.each { |name, change| File.write("/srv/#{name}", change[:should][:text]) } end
end
"""
# As concat does since version 8, it reads its neighbours' values in its own turn.
DIGEST = """
Puppet::Type.newtype(:digest) do
  newparam(:name)
  newproperty(:copy) do
    def retrieve() :absent end
    def sync
      value = resource.catalog.resource(:notify, should)[:message]
      File.write(resource[:name], value.respond_to?(:resolve) ? value.resolve : value)
    end
  end
end
"""
VAULT = deferred("site::vault", "key")


def create_files(host):
    for name, (kind, body) in FUNCTIONS.items():
        source = FUNCTION.replace("NAME", name).replace("TYPE", kind).replace("BODY", body)
        host.write(f"{MODULE}/functions/site/{name}.rb", source)
    host.write(f"{MODULE}/type/note.rb", NOTE)
    host.write(f"{MODULE}/provider/note/note.rb", NOTE_PROVIDER)
    host.write(f"{MODULE}/type/digest.rb", DIGEST)
    host.sh(f"ln -s /usr/share/puppet/modules/site {host.puppet.modules}/site")


@pytest.fixture
def both(twins):
    create_files(twins.theirs)
    create_files(twins.ours)
    return twins


@pytest.fixture
def one(throwaway):
    create_files(throwaway)
    return throwaway


def everything_said(host, run):
    return run.output + json.dumps(host.ragent.report(), default=str)


@on_every_release
def test_functions_are_called_when_the_installed_agent_calls_them(both, release):
    both.write("/srv/token", "old")
    binary = {"__ptype": "Binary", "__pvalue": base64.b64encode(b"\xff\x00").decode()}
    template = "<%= $facts['kernel'] %> <%= $key %>"
    both.apply(
        res("File", "/srv/token", content="new"),
        res("File", "/srv/copy", content=deferred("site::read", "/srv/token"), require="File[/srv/token]"),
        res("File", "/srv/bytes", content=deferred("site::bytes", binary)),
        res("File", "/srv/page", content=deferred("inline_epp", template, {"key": sensitive(SECRET)})),
        same=["tail /srv/copy /srv/bytes /srv/page"],
    ).expect(2)
    assert both.ours.sh("cat /srv/copy") == ("new" if release == "trixie" else "old")


@pytest.mark.parametrize("release", ["trixie"])
def test_a_late_call_gets_the_secret_of_a_nested_one_and_its_result_stays_secret(one):
    run = one.ragent.apply(
        res("File", "/srv/conf", content=deferred("sprintf", "pw=%s", VAULT)),
        res("File", "/srv/deep", content=deferred("join", ["a", [deferred("join", [VAULT])]], "-")),
        res("File", "/srv/wrapped", content=deferred("site::length", VAULT)),
        res("Exec", "log in", command=deferred("sprintf", "/bin/echo %s >/srv/ran", VAULT), provider="shell"),
        res("Note", "note", text=deferred("upcase", VAULT)),
        res("Notify", "failing", message=deferred("site::complain", VAULT)),
        flags=["--show_diff", "--debug"],
    ).expect(6)
    made = one.sh("cd /srv; paste -d' ' conf deep wrapped ran note").split()
    assert made == [f"pw={SECRET}", f"a-{SECRET}", "7", SECRET, SECRET.upper()]
    assert SECRET not in everything_said(one, run).lower()


@pytest.mark.parametrize("timing", ["--preprocess_deferred", "--no-preprocess_deferred"])
def test_the_redaction_text_is_never_content_or_a_command(one, timing):
    interpolated = deferred("inline_epp", '<%= "pw=${key}" %>', {"key": sensitive(SECRET)})
    nested = deferred("sprintf", "pw=%s", VAULT)
    run = one.ragent.apply(
        res("File", "/srv/direct", content=deferred("sprintf", "pw=%s", sensitive(SECRET))),
        res("File", "/srv/deep", content=deferred("join", ["a", [sensitive(SECRET)]])),
        res("File", "/srv/template", content=interpolated),
        res("Exec", "run", command=deferred("sprintf", "/bin/touch '/srv/%s'", sensitive(SECRET))),
        res("File", "/srv/nested", content=nested),
        res("File", "/srv/quoted", content=deferred("join", [REDACTION])),
        res("Notify", "harmless", message=deferred("sprintf", "pw=%s", sensitive(SECRET))),
        flags=[timing],
    ).expect(6)
    is_late = timing.startswith("--no-")
    assert set(one.sh("ls /srv").split()) - {"debian"} == {"quoted", *["nested"] * is_late}
    causes = [events[0]["message"] for events in one.ragent.events().values() if events[0]["status"] == "failure"]
    assert len(causes) == 5 - is_late and all("pass that value through 'unwrap'" in cause for cause in causes)
    assert SECRET not in everything_said(one, run)


@pytest.mark.parametrize("release", ["trixie"])
def test_a_late_resource_keeps_its_automatic_relationships_and_neighbours_can_call_its_functions(both):
    both.use_modules("puppetlabs-stdlib")
    both.apply(
        res("File_line", "line", path="/srv/conf", line=deferred("upcase", "late")),
        res("Exec", "inside", command=deferred("join", ["/bin/touch", "made"], " "), cwd="/srv/home"),
        res("File", "/srv/conf", ensure="file"),
        res("File", "/srv/home", ensure="directory"),
        res("Digest", "/srv/digest", copy="source", require="File_line[line]"),
        res("Notify", "source", message=deferred("site::read", "/srv/conf")),
        same=["tail /srv/conf /srv/digest /srv/home/made"],
    ).expect(2)


@pytest.mark.parametrize("release", ["trixie"])
def test_an_error_in_a_template_fails_its_resource_with_puppets_message(one):
    one.write("/srv/conf", "good")
    run = one.ragent.apply(
        res("File", "/srv/conf", content=deferred("inline_epp", "<%= $unknown %>")),
        res("File", "/srv/after", content="", require="File[/srv/conf]"),
    ).expect(4)
    assert "Unknown variable: 'unknown'" in run.output
    assert one.sh("cat /srv/conf") == "good" and not one.succeeds("test -e /srv/after")


@pytest.mark.parametrize("release", ["forky"])
def test_a_concat_that_runs_in_ruby_gets_late_fragments_and_is_held_back_with_them(one):
    one.use_modules("puppetlabs-concat")
    one.write("/srv/token", "old")

    def joined(name, content, **more):
        return [
            res("Concat_file", f"/srv/{name}", require="File[/srv/token]"),
            res("Concat_fragment", f"{name} a", target=f"/srv/{name}", content="head "),
            res("Concat_fragment", f"{name} b", target=f"/srv/{name}", content=content, **more),
        ]

    one.ragent.apply(
        res("File", "/srv/token", content="new"),
        *joined("late", deferred("site::read", "/srv/token")),
        *joined("secret", deferred("sprintf", "pw=%s", VAULT)),
        *joined("failing", deferred("site::read", "/srv/none")),
        *joined("held", "text", require="Exec[/bin/false]"),
        *joined("invalid", None),
        res("Exec", "/bin/false"),
        flags=["--no-preprocess_deferred", "--ruby_types=concat_file"],
    ).expect(6)
    assert one.sh("cd /srv; paste late secret") == f"head new\thead pw={SECRET}\n"
    assert not one.succeeds("test -e /srv/failing -o -e /srv/held -o -e /srv/invalid")

    one.write("/srv/secret", "other")
    secret = joined("secret", deferred("sprintf", "pw=%s", VAULT))
    flags = ["--no-preprocess_deferred", "--ruby_types=concat_file", "--show_diff"]
    run = one.ragent.apply(res("File", "/srv/token"), *secret, flags=flags).expect(2)
    assert SECRET not in everything_said(one, run)
