"""Reads ragent's commands, options and settings from what the binary prints."""

from __future__ import annotations

import re
import subprocess
from dataclasses import dataclass, field


@dataclass
class Option:
    name: str
    meaning: str
    letter: str | None = None
    takes_value: bool = False


@dataclass
class Help:
    """A help text: usage lines, paragraphs, and sections whose entries are a term and its meaning."""

    usage: list[str] = field(default_factory=list)
    paragraphs: list[str] = field(default_factory=list)
    sections: dict[str, list[tuple[str, str]]] = field(default_factory=dict)

    def words(self, section: str) -> dict[str, str]:
        return {term.split()[0]: meaning for term, meaning in self.sections.get(section, [])}

    def options(self) -> list[Option]:
        entries = (entry for entries in self.sections.values() for entry in entries)
        found = ((re.match(r"(?:-(\w), )?--([\w-]+)( [^\[])?", term), meaning) for term, meaning in entries)
        return [Option(it[2], meaning, it[1], bool(it[3])) for it, meaning in found if it]


@dataclass
class Setting:
    name: str
    group: str
    kind: str
    default: str
    meaning: str

    def flags(self) -> list[Option]:
        meaning = self.meaning.replace("`", "").split(". ")[0].rstrip(".")
        if self.kind == "boolean":
            return [Option(self.name, meaning), Option(f"no-{self.name}", f"Turn {self.name} off")]
        return [Option(self.name, meaning, takes_value=True)]


@dataclass
class Program:
    version: str
    overview: Help
    commands: dict[str, Help]
    settings: list[Setting]

    def summaries(self) -> dict[str, str]:
        return self.overview.words("Commands")

    def setting_flags(self) -> list[Option]:
        return [flag for setting in self.settings for flag in setting.flags()]


def parse_help(text: str) -> Help:
    parsed = Help()
    for block in text.strip().split("\n\n"):
        head, *rest = lines = block.splitlines()
        if head.startswith("Usage: "):
            parsed.usage = [line.removeprefix("Usage:").strip() for line in lines]
        elif head.endswith(":") and rest:
            entries = [(line, re.fullmatch(r"  (\S.*?)  +(\S.*)", line)) for line in rest]
            if odd := [line for line, entry in entries if not entry]:
                raise SystemExit(f"This line of the help is not a term and its meaning: {odd[0]}")
            parsed.sections[head[:-1]] = [(entry[1], entry[2]) for _, entry in entries if entry]
        else:
            parsed.paragraphs.append(" ".join(lines))
    if not parsed.usage:
        raise SystemExit(f"This help has no usage line:\n{text}")
    return parsed


def parse_settings(reference: str) -> list[Setting]:
    settings = []
    for group, table in re.findall(r"^## (.*)\n\n\| Setting \| Kind .*\n.*\n((?:\|.*\n)+)", reference, re.MULTILINE):
        for row in table.splitlines():
            name, kind, default, meaning = (cell.strip() for cell in row[1:-1].split(" | ", 3))
            settings.append(Setting(name.strip("`"), group, kind, default, meaning))
    if not settings:
        raise SystemExit("`ragent config reference` lists no settings")
    return settings


def read(binary: str) -> Program:
    def ask(*arguments: str) -> str:
        return subprocess.check_output([binary, *arguments], encoding="utf-8")

    overview = parse_help(ask("--help"))
    commands = {name: parse_help(ask(name, "--help")) for name in overview.words("Commands")}
    return Program(ask("--version").strip(), overview, commands, parse_settings(ask("config", "reference")))
