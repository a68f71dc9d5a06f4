"""The packages, on hosts without systemd, and the man pages and completions in them."""

import re
import subprocess

import pytest

from support import shipped
from support.agent import RAGENT
from support.shipped import AS_INSTALLED, bring


def printed(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def commands():
    return re.findall(r"^  (\w+)  ", printed(RAGENT, "--help").split("Commands:")[1].split("\n\n")[0], re.MULTILINE)


@pytest.fixture(scope="module")
def share(tmp_path_factory):
    root = tmp_path_factory.mktemp("unpacked")
    printed("dpkg-deb", "--extract", shipped.package("deb"), root)
    return root / "usr/share"


def test_the_deb_leaves_puppet_alone_and_keeps_edits(throwaway):
    bring(throwaway, shipped.package("deb"))
    assert throwaway.sh(AS_INSTALLED + shipped.examples("install", "Debian and Ubuntu")[0]).endswith(
        printed(RAGENT, "--version")
    )
    assert [path for path in throwaway.touched() if re.search(r"puppet|^/etc/(systemd|rc)", path)] == []
    assert throwaway.sh("dpkg --verify ragent; ! pgrep ragent") == ""
    assert "libc6 (>=" in throwaway.sh("dpkg-query --show --showformat '${Depends}' ragent")
    assert "does not run systemd" in throwaway.run("/usr/bin/ragent swap").expect(1).output

    throwaway.sh("echo RAGENT_OPTS=-v >/etc/default/ragent")
    bring(throwaway, shipped.package("deb", 2))
    assert throwaway.sh("dpkg --install /root/*-2_*.deb >/dev/null; cat /etc/default/ragent") == "RAGENT_OPTS=-v\n"
    throwaway.sh("dpkg --purge ragent; test ! -e /usr/bin/ragent -a ! -e /etc/default/ragent")


def test_the_rpm_installs_and_runs(throwaway):
    package = shipped.package("rpm")
    throwaway.install("rpm")
    bring(throwaway, package)
    needs = printed("rpm", "--query", "--package", "--requires", package).splitlines()
    assert "libc.so.6()(64bit)" in needs
    assert [
        need for need in needs if not re.match(r"/bin/sh|config\(|rpmlib\(|rtld|ld-linux|lib(c|m|gcc_s)\.", need)
    ] == []
    # Debian's libraries are not in rpm's database.
    example = shipped.examples("install", "RHEL and its kin")[0].replace("rpm ", "rpm --nodeps ", 1)
    assert throwaway.sh(AS_INSTALLED + example).endswith(printed(RAGENT, "--version"))
    throwaway.sh("/usr/bin/ragent resource file /root/made ensure=file; test -f /root/made")
    assert throwaway.sh("rpm --query --configfiles ragent") == "/etc/sysconfig/ragent\n"
    in_deb = set(re.findall(r" \./\S*/([^/\s]+)$", printed("dpkg-deb", "-c", shipped.package("deb")), re.MULTILINE))
    in_rpm = {path.rsplit("/", 1)[1] for path in throwaway.sh("rpm --query --list ragent").split()}
    assert in_deb ^ in_rpm == {"copyright", "LICENSE"}
    throwaway.sh("rpm --erase ragent; test ! -e /usr/bin/ragent")


LAUNCHER_PACKAGES = {
    "deb": """
        mkdir -p agent/DEBIAN agent/usr/bin; echo upgraded >agent/usr/bin/puppet
        printf '%s\\n' 'Package: agent' 'Version: 2' 'Architecture: all' 'Replaces: puppet-agent' >agent/DEBIAN/control
        dpkg-deb --build agent; dpkg --install agent.deb
    """,
    "rpm": """
        printf '%s\\n' 'Name: openvox-agent' Version:2 Release:1 Summary:- License:- %description %install \\
          'mkdir -p %{buildroot}/usr/bin; echo upgraded >%{buildroot}/usr/bin/puppet' %files /usr/bin/puppet >spec
        rpmbuild -bb --define '__os_install_post %{nil}' spec; rpm --install --nodeps rpmbuild/RPMS/*/*.rpm
    """,
}


@pytest.mark.parametrize("kind", LAUNCHER_PACKAGES)
def test_the_puppet_link_outlasts_an_upgrade_of_puppet_and_goes_with_ragent(throwaway, kind):
    install, remove = {"deb": ("dpkg --install", "dpkg --remove"), "rpm": ("rpm --install --nodeps", "rpm --erase")}[
        kind
    ]
    if kind == "rpm":
        throwaway.install("rpm")
        throwaway.sh("rm /usr/bin/dpkg-divert")
    bring(throwaway, shipped.package(kind))
    # The host has no systemd, so the swap's link is made by the repair that follows a change of Puppet's package.
    throwaway.write("/var/lib/ragent/swap.json", '{"format": 1, "puppet_was_enabled": true, "puppet_was_active": true}')
    throwaway.sh(f"{AS_INSTALLED}{install} *.{kind}; touch /usr/bin/puppet.distrib; ragent swap --for-package=changed")

    throwaway.sh(AS_INSTALLED + LAUNCHER_PACKAGES[kind])
    assert throwaway.sh("readlink /usr/bin/puppet") == "/usr/bin/ragent\n"
    throwaway.sh(f"{remove} ragent; test ! -e /usr/bin/puppet.distrib")
    assert throwaway.sh("cat /usr/bin/puppet") == "upgraded\n"


def test_the_units_can_be_installed_from_source(throwaway):
    throwaway.install("systemd")
    units = sorted((shipped.PROJECT / "packaging/systemd").iterdir())
    for unit in units:
        throwaway.write(f"/root/packaging/systemd/{unit.name}", unit.read_bytes())
    # No systemd runs here, so it is asked to verify the units rather than to load them.
    example = shipped.examples("install", "From source")[1].replace("systemctl daemon-reload", "")
    verify = f"systemd-analyze verify --man=no {' '.join(unit.name for unit in units)}"
    assert throwaway.sh(f"cd /root\n{example}{verify}") == ""


@pytest.mark.parametrize(
    "arguments, complaint",
    [
        (["--binary", "/bin/true"], "is not a ragent"),
        (["--release", "1-2"], "--release must"),
        (["--binary", RAGENT, "--glibc", "2.16"], "and so does not run on 2.16"),
        (["--arch", "vax"], "--arch must be"),
        (["--output"], "needs a value"),
        (["msi"], "unknown argument 'msi'"),
    ],
)
def test_the_build_refuses_bad_arguments(arguments, complaint):
    done = subprocess.run([shipped.PROJECT / "packaging/build", *arguments], capture_output=True, text=True)
    assert done.returncode == 1
    assert complaint in done.stderr


def test_man_pages_cover_every_command_option_and_setting(share):
    def rendered(name):
        source = subprocess.check_output(["zcat", share / f"man/man{name[-1]}/{name}.gz"])
        done = subprocess.run(["groff", "-man", "-ww", "-Tutf8", "-P-cbou"], input=source, capture_output=True)
        assert done.stderr == b"", name
        return set(re.findall(r"[\w-]+", done.stdout.decode()))

    assert {f"ragent-{name}" for name in commands()} <= rendered("ragent.8")
    for name in commands():
        assert set(re.findall(r"--[\w-]+", printed(RAGENT, name, "--help"))) <= rendered(f"ragent-{name}.8")
    honoured = printed(RAGENT, "config", "reference").split("## Releases")[0]
    settings = re.findall(r"^\| `(\w+)` \|", honoured, re.MULTILINE)
    assert "server" in settings
    assert set(settings) <= rendered("ragent-settings.5")


# Each shell's own completion system needs a terminal, so for zsh `_describe` is replaced by what prints its choices.
SHELLS = {
    "bash": """. $1/bash-completion/completions/ragent; read -ra COMP_WORDS <<<"$2"
        [[ $2 == *' ' ]] && COMP_WORDS+=('')
        COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _clap_complete_ragent ragent "${COMP_WORDS[-1]}"
        printf '%s\\n' "${COMPREPLY[@]}" """,
    "zsh": """fpath=($1/zsh/vendor-completions); autoload _ragent; words=("${(@s: :)2}"); CURRENT=$#words
        compdef() { }; _describe() { print -l -- ${${(P)3}%%:*} }; _ragent; true""",
    "fish": "source $argv[1]/fish/vendor_completions.d/ragent.fish; complete -C $argv[2] | cut -f1",
}


@pytest.mark.parametrize("shell", SHELLS)
def test_completions(share, shell, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / ".home"))
    monkeypatch.setenv("PATH", f"{share.parent}/bin:/usr/bin:/bin")

    def offered(typed):
        start = ["fish", "--no-config", "-c", SHELLS[shell]] if shell == "fish" else [shell, "-c", SHELLS[shell], shell]
        return set(printed(*start, share, f"ragent {typed}").split())

    assert offered("") == set(commands())
    assert offered("ssl ") == {*"bootstrap submit_request download_cert generate_request show verify clean".split()}
    assert offered("--tes") == {"--test"}
    assert offered("check --compa") == {"--compare"}
    assert "--compare" not in offered("ssl --")
    assert offered("agent --no-daemoni") == {"--no-daemonize"}
    assert offered("config print runint") == {"runinterval"}
    assert offered("ssl --server ") == set()


def test_the_binary_calls_nothing_that_glibc_2_17_lacks():
    """The release build would not link. These have always been there, and only got a new version."""
    old = r"__libc_start_main|dl\w+|pthread_\w+|[fl]?stat(at)?(64)?|log2?|exp2?|pow|fcntl64|__isoc23_\w+"
    symbols = printed("readelf", "--wide", "--dyn-syms", RAGENT)
    needed = re.findall(r"GLOBAL .* UND (\w+)@GLIBC_2\.(\d+)", symbols)
    assert needed
    assert [name for name, minor in needed if int(minor) > 17 and not re.fullmatch(old, name)] == []
