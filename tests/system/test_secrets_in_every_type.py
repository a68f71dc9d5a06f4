"""A sensitive value shows nowhere, whichever type and parameter has it."""

import hashlib
import re
from pathlib import Path

from support.agent import res
from support.canary import CANARY, TALKATIVE, every_type, everything_said


def test_a_canary_in_every_type_shows_nowhere(throwaway):
    throwaway.install("cron")
    throwaway.sh("touch /srv/lines")
    agent, values = throwaway.ragent, [CANARY, CANARY + "b"]
    digests = [hashlib.sha256(value.encode()).hexdigest() for value in values]
    for value, flags in [(values[0], []), (values[1], ["--noop"]), (values[1], [])]:
        run = agent.apply(*every_type(value), flags=[*TALKATIVE, *flags])
        assert len(agent.events()) >= 25, run.output
        # As in Puppet, the bucket holds what shared files held before.
        own = (path for path in agent.state.rglob("*") if path.is_file() and "clientbucket" not in path.parts)
        texts = {path.name: path.read_text() for path in own if path.name != "catalog.json"} | {"output": run.output}
        lines = [f"{name}: {line}" for name, text in texts.items() for line in text.splitlines()]
        assert not [line for line in lines if any(it in line for it in (CANARY, CANARY[::-1], *digests))]
    assert throwaway.sh("cat /srv/content /srv/joined") == values[1] * 2


def text_parameters():
    """Each type's parameters, from the reference that is generated from the schemas."""
    sections = (Path(__file__).parents[2] / "docs/types.md").read_text().split("\n## ")[1:]
    return {it.split()[0].strip("`").capitalize(): re.findall(r"^\| `(\w+)`", it, re.MULTILINE) for it in sections}


def test_a_canary_in_each_parameter_of_each_type_shows_nowhere(throwaway):
    """A name is no secret, since it is in every reference; nor is a path or provider, which stand for one."""
    throwaway.install("cron")
    throwaway.sh("touch /srv/lines")
    usual = {}
    for resource in every_type("plain"):
        if CANARY not in str(resource):
            usual.setdefault(resource["type"], resource)
    for kind, title, parameters in [
        ("Exec", "exec", dict(command="/bin/false")),
        ("Service", "service", dict(ensure="running", provider="base", start="/bin/false")),
        ("Group", "staff", dict(ensure="present")),
        ("Tidy", "/srv/tidied", dict(recurse=True)),
    ]:
        usual[kind] = res(kind, title, **parameters)
    shapes = [CANARY, f"/srv/{CANARY}/", f" {CANARY.upper()} two\n'words' ", [f"A={CANARY}"], {CANARY: CANARY}]
    parameters = text_parameters()
    leaks = set()
    for shape in shapes:
        resources = []
        for kind, resource in usual.items():
            for name in sorted(set(parameters[kind]) - {"name", "path", "provider", "audit"}):
                given = resource["parameters"] | ({"setting": f"{kind}{name}"} if kind.startswith("Ini") else {})
                given[name] = shape
                resources.append(res(kind, f"{resource['title']}{name}", sensitive=[name], **given))
        assert len(resources) > 200
        for flags in (["--noop"], []):
            said = everything_said(throwaway.ragent, throwaway.ragent.apply(*resources, flags=[*TALKATIVE, *flags]))
            said += throwaway.ragent.run("history", "diff").output + throwaway.ragent.run("history", "show").output
            leaks |= {line[:300] for line in said.splitlines() if CANARY.lower() in line.lower()}
    assert not leaks, "\n".join(sorted(leaks))
