"""The man pages."""

import itertools
import re

from interface import Help, Program

SETTINGS_PAGE = "ragent-settings"
SETTINGS_INTRODUCTION = (
    "ragent reads the host's puppet.conf. Every setting is also a flag, as in `--server NAME` or `--no-report`. "
    "A flag beats the command's section of the file, which beats `[main]`. "
    "`ragent config reference` also lists the default directories, and the settings of Puppet that are refused or unused."
)
SERVICES = [
    ("ragent.service", "The daemon."),
    ("ragent.timer", "Starts ragent-run.service every half hour, in place of the daemon."),
    ("/etc/default/ragent, /etc/sysconfig/ragent", "`RAGENT_OPTS` holds more flags for both."),
    ("/usr/share/doc/ragent", "The manual."),
]


def roff(text: str) -> str:
    """One line of text, with Markdown's code in bold and its links as plain words."""
    text = re.sub(r"\[([^\]]*)\]\([^)]*\)", r"\1", text).replace("\\", r"\e").replace("-", r"\-")
    text = re.sub(r"[^ -~]", lambda it: f"\\[u{ord(it[0]):04X}]", text)
    # A long list of directories may be broken after a colon.
    text = re.sub(r":(?=[/$])", r":\\:", text)
    return r"\&" + re.sub(r"`([^`]*)`", r"\\fB\1\\fR", text)


def section(title: str, entries: list[tuple[str, str]]) -> list[str]:
    return [f".SH {title.upper()}", *(f".TP\n\\fB{roff(term)}\\fR\n{roff(meaning)}" for term, meaning in entries)]


def page(program: Program, name: str, number: int, summary: str, body: list[str], related: list[str]) -> str:
    head = [f'.TH {name.upper()} {number} "" "{program.version}"', ".nh", ".ad l", ".SH NAME"]
    head.append(f"{name} \\- {roff(summary)[2:]}")
    return "\n".join([*head, *body, ".SH SEE ALSO", roff(", ".join(related))]) + "\n"


def from_help(text: Help) -> list[str]:
    lines = [".SH SYNOPSIS", "\n.br\n".join(map(roff, text.usage))]
    lines += [".SH DESCRIPTION", "\n.PP\n".join(map(roff, text.paragraphs))]
    return lines + [line for title, entries in text.sections.items() for line in section(title, entries)]


def from_settings(program: Program) -> list[str]:
    lines = [".SH DESCRIPTION", roff(SETTINGS_INTRODUCTION)]
    for group, settings in itertools.groupby(program.settings, lambda setting: setting.group):
        described = ((it, f" Default: {it.default}" if it.default else "") for it in settings)
        lines += section(group, [(f"{it.name} ({it.kind})", it.meaning + default) for it, default in described])
    return lines


def pages(program: Program) -> dict[str, str]:
    """By their paths under /usr/share."""
    overview = from_help(program.overview) + section("Units and files", SERVICES)
    others = [*(f"ragent-{name}(8)" for name in program.commands), f"{SETTINGS_PAGE}(5)"]
    wanted = [
        ("ragent", 8, "A Puppet and OpenVox agent", overview, others),
        (SETTINGS_PAGE, 5, "What ragent reads from puppet.conf", from_settings(program), ["ragent(8)"]),
    ]
    for name, summary in program.summaries().items():
        wanted.append((f"ragent-{name}", 8, summary, from_help(program.commands[name]), ["ragent(8)", others[-1]]))
    return {f"man/man{it[1]}/{it[0]}.{it[1]}": page(program, *it) for it in wanted}
