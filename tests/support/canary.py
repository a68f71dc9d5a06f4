"""A made-up secret, and resources that hold it."""

from support.agent import res

CANARY = "canary7Hq2"
TALKATIVE = ["--debug", "--show_diff", "--graph", "--summarize", "--server_retries=1"]
PRINT = "/bin/sh -c 'echo $0 | rev; exit 1' " + CANARY


def secret(kind, title, /, **parameters):
    """Marks every parameter that holds the canary."""
    return res(kind, title, sensitive=[name for name in parameters if CANARY in str(parameters[name])], **parameters)


def every_type(value):
    wrapped = {"__ptype": "Sensitive", "__pvalue": value}
    return [
        secret("File", "/srv/content", content=value, audit="all"),
        res("File", "/srv/wrapped", content=wrapped),
        secret("File", "/srv/refused", content=value, validate_cmd="/bin/sh -c 'rev %; false'"),
        secret("File", "/srv/validator", content="a", validate_cmd=f"{PRINT} %"),
        secret("File", "/srv/web", source=f"http://me:{value}@127.0.0.1:9/{value}/"),
        secret("File", "/srv/local", source=f"file:///srv//{value}", recurse=True),
        secret("File", "/srv/invalid", ensure="file", mode=value),
        res("Concat_file", "/srv/joined"),
        secret("Concat_fragment", "part", target="/srv/joined", content=value),
        secret("Concat_file", "/srv/joined_validator", validate_cmd=f"{PRINT} %"),
        res("Concat_file", "/srv/joined_json", format="json"),
        secret("Concat_fragment", "not json", target="/srv/joined_json", content=value),
        secret("Exec", "fails", command=PRINT, logoutput=True),
        secret("Exec", "missing", command=f"/bin/{value}"),
        secret("Exec", "check", command="/bin/true", unless=PRINT),
        secret("Exec", "environment", command="/usr/bin/env", environment=[f"A={value}"], logoutput=True),
        secret("Notify", "message", message=value),
        secret("File_line", "line", path="/srv/lines", line=f"a={value}", match="^a="),
        secret("Ini_setting", "ini", path="/srv/ini", section="s", setting="k", value=value),
        secret("Ini_subsetting", "sub", path="/srv/ini", section="s", setting="l", subsetting="-p", value=value),
        secret("Yumrepo", "repo", target="/srv/a.repo", baseurl=f"http://me:{value}@repo.test", password=value),
        secret("Mount", "/srv/share", ensure="defined", device="//a/b", fstype="cifs", options=f"password={value}"),
        secret("Cron", "job", command=f"/bin/job {value}", environment=[f"A={value}"], user="root"),
        secret("Host", "host", ensure="present", ip="10.0.0.1", comment=value),
        secret("Mailalias", "alias", ensure="present", recipient=value),
        secret("Sshkey", "known", ensure="present", type="ssh-rsa", key=value, target="/srv/known"),
        secret("Ssh_authorized_key", "key", ensure="present", user="root", type="ssh-rsa", key=value),
        res("User", "ann", ensure="present", password=value),
        secret("Package", "no-such-package", ensure="installed", install_options=[f"--{value}"]),
        secret("Service", "service", ensure="running", provider="base", start=PRINT, status=PRINT),
    ]


def everything_said(host, run):
    state = [path.read_text() for path in (host.state / "vardir/state").rglob("*.*") if path.is_file()]
    return run.output + "".join(state)
