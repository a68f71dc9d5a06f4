"""`cron` and `ssh_authorized_key`, which act for other users."""

import pytest

from support.agent import res
from support.sandbox import HOME, SCRATCH, failed, sandbox
from support.throwaway import on_every_release

KEYS = f"{HOME}/alice/.ssh/authorized_keys"


@pytest.fixture
def box(tmp_path):
    with sandbox(tmp_path) as box:
        yield box


def job(name="job", command="/bin/job", **more):
    return res("Cron", name, **{"command": command, "user": "alice"} | more)


def key(name="laptop", **more):
    return res("Ssh_authorized_key", name, **{"user": "alice", "type": "rsa", "key": "AAAA"} | more)


def test_the_rest_of_a_crontab_stays_as_it_is(box):
    before = "# HEADER: by puppet\n# Puppet Name: job\n1 * * * * /bin/job\nTZ=UTC\n\n  2\t3 * * *   /bin/mine \n"
    box.set_crontab("alice", before)
    box.apply(job(minute=5), job("new")).expect(2)
    assert box.crontab("alice") == before.replace("1 *", "5 *") + "# Puppet Name: new\n* * * * * /bin/job\n"


def test_purge_removes_jobs_with_and_without_names_but_no_adopted_one(box):
    box.set_crontab(
        "alice", "A=1\n1 * * * * /bin/job\n1 * * * * /bin/job\n2 * * * * /bin/job\n# Puppet Name: old\nB=2\n@daily x\n"
    )
    box.set_crontab("bob", "# mine\n1 * * * * /bin/job\n1 * * * * /bin/job\n")
    resources = res("Resources", "cron", purge=True), job(minute=1)
    box.apply(*resources).expect(2)
    assert (box.crontab("alice"), box.crontab("bob")) == ("A=1\n1 * * * * /bin/job\n", "# mine\n")
    box.apply(*resources).expect(0)


def test_an_adopted_job_is_named_when_it_gets_settings(box):
    box.set_crontab("alice", "* * * * * /bin/job\n")
    box.apply(job(environment="A=1")).expect(2)
    assert box.crontab("alice") == "# Puppet Name: job\nA=1\n* * * * * /bin/job\n"
    box.apply(job(environment="absent")).expect(2)
    box.apply(job(environment=[])).expect(0)


def test_the_name_of_a_disabled_job_does_not_pass_to_the_next(box):
    before = "# Puppet Name: job\n#1 * * * * /bin/job\n2 * * * * /bin/mine\n"
    box.set_crontab("alice", before)
    box.apply(job()).expect(2)
    assert box.crontab("alice") == before + "# Puppet Name: job\n* * * * * /bin/job\n"
    box.apply(job()).expect(0)


def test_a_job_that_crontab_refuses_fails_alone(box):
    box.apply(job("one"), job("bad", minute="70-80"), job("two"), job("orphan", user="nobody-such")).expect(6)
    assert failed(box.agent) == {"Cron[bad]", "Cron[orphan]"}
    assert box.crontab("alice").count("/bin/job") == 2


def test_no_value_adds_a_second_job(box):
    extra = "\n* * * * * /bin/thief"
    for bad in job(f"a{extra}"), job(command=f"a{extra}"), job(environment=f"A=1{extra}"), job(minute="* * * * * x"):
        assert box.apply(bad).code in (1, 4)
    assert box.sh("ls /var/spool/cron/crontabs") == ""


def test_a_user_made_earlier_in_the_run_gets_job_and_key(box):
    create = f"echo carol:x:4200:4200::{HOME}/carol:/bin/sh >>/etc/passwd; install -d -o 4200 {HOME}/carol"
    resources = res("Exec", create, path="/usr/bin"), job(user="carol"), key(user="carol")
    box.apply(*resources, flags=["--noop"])
    assert failed(box.agent) == set()
    box.apply(*resources).expect(2)
    assert "/bin/job" in box.crontab("carol")
    assert box.sh(f"cd {HOME}/carol; stat -c '%a %u' .ssh .ssh/*") == "700 4200\n600 4200\n"


@pytest.mark.parametrize(
    "link", [f"mkdir .ssh; ln -s {SCRATCH}/vault/authorized_keys .ssh", f"ln -s {SCRATCH}/vault .ssh"]
)
@pytest.mark.parametrize("mode", ["600", "644"])
def test_a_symlink_in_a_home_gives_no_more_rights_than_the_user_has(box, link, mode):
    box.sh(f"cd {SCRATCH}; mkdir vault; echo 'ssh-rsa CANARY laptop' >vault/authorized_keys; chmod {mode} vault/*")
    box.sh(f"cd {HOME}/alice; {link}; chown -hR alice .")
    for attempt in key(), key(drop_privileges=False):
        run = box.apply(attempt).expect(4)
        assert mode == "644" or "CANARY" not in run.output
    assert box.sh(f"cd {SCRATCH}/vault; cat *; stat -c '%a %U' *") == f"ssh-rsa CANARY laptop\n{mode} root\n"


def test_a_users_own_file_in_a_directory_of_root_can_be_written(box):
    box.sh("install -o alice -m 600 /dev/null /etc/ssh/alice")
    box.apply(key(target="/etc/ssh/alice"), key("other", target="/etc/ssh/missing")).expect(6)
    assert box.sh("cat /etc/ssh/alice; stat -c %U /etc/ssh/alice") == "ssh-rsa AAAA laptop\nalice\n"
    assert not (box / "/etc/ssh/missing").exists()
    box.apply(key("other", target="/etc/ssh/missing", drop_privileges=False)).expect(2)
    assert box.sh("stat -c '%a %U' /etc/ssh/missing") == "600 alice\n"


def test_purge_ssh_keys_leaves_only_the_keys_managed_in_that_file(box):
    box.sh(f"install -d -o alice {HOME}/alice/.ssh; install -o alice /dev/null {KEYS}")
    kept = "# note\nssh-rsa AAAA laptop\n"
    strays = "ssh-rsa B laptop\nssh-rsa C\nssh-rsa D\nno-pty ssh-rsa E old\nssh-rsa F old\nssh-rsa AAAA bob's\n"
    (box / KEYS).write_text(kept + strays)
    resources = res("User", "alice", purge_ssh_keys=True), key(), key("bob's", user="bob")
    box.apply(*resources).expect(2)
    assert (box / KEYS).read_text() == kept
    box.apply(*resources).expect(0)


def test_an_environment_may_be_one_text_of_several_lines(box):
    box.apply(job(environment="A=1\n\nB=2\n")).expect(2)
    assert box.crontab("alice") == "# Puppet Name: job\nA=1\nB=2\n* * * * * /bin/job\n"
    box.apply(job(environment=["A=1", "B=2"])).expect(0)


@on_every_release
@pytest.mark.parametrize("agent_user", ["root", "alice"])
def test_a_carriage_return_in_another_job_stays(throwaway, agent_user):
    throwaway.install("cron")
    throwaway.sh(f"useradd -m alice; chmod 755 {throwaway.ragent.state.parent}; chown alice {throwaway.ragent.state}")
    others = b"# one\r\n1 * * * * /bin/a\r\n2 * * * * printf '\\r'\n"
    throwaway.sh("crontab -u alice -", others)
    throwaway.ragent.state.parents[2].chmod(0o755)
    as_user = ["setpriv", f"--reuid={agent_user}", f"--regid={agent_user}", "--init-groups"]
    throwaway.ragent.apply(job(), prefix=as_user).expect(2)
    spooled = throwaway.describe("/var/spool/cron/crontabs/alice")[3]
    assert spooled.split(b"\n", 3)[3] == others + b"# Puppet Name: job\n* * * * * /bin/job\n"
