"""Completions for bash, zsh and fish. Without a command, the flags are the agent's."""

import re
from collections.abc import Callable, Iterable
from shlex import quote

from interface import Option, Program

NOTICE = "# Made by packaging/manuals from ragent's own help."

BASH = """\
{notice}
_ragent() {{
  local current=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD - 1]}} command= words options valued
  ((COMP_CWORD > 1)) && command=${{COMP_WORDS[1]}}
  case $command in
{cases}
  esac
  ((COMP_CWORD == 1)) && words={commands}
  ((COMP_CWORD > 2)) && words=
  [[ $command == config && $COMP_CWORD -gt 2 ]] && words={settings}
  [[ $current == -* ]] && words="$options "{flags}
  [[ " $valued {valued} " == *" $previous "* ]] && words=
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}}
complete -o default -F _ragent ragent
"""

ZSH = """\
#compdef ragent
{notice}
local -a choices flags valued
local command=
((CURRENT > 2)) && command=$words[2]
case $command in
{cases}
esac
((CURRENT == 2)) && choices=({commands})
((CURRENT > 3)) && choices=()
[[ $command == config && $CURRENT -gt 3 ]] && choices=({settings})
[[ $PREFIX == -* ]] && choices=($flags {flags})
valued+=({valued})
((${{valued[(Ie)$words[CURRENT-1]]}})) && choices=()
_describe ragent choices || _files
"""


def valued(options: Iterable[Option]) -> str:
    spellings = ([f"--{it.name}", *([f"-{it.letter}"] if it.letter else [])] for it in options if it.takes_value)
    return " ".join(word for words in spellings for word in words)


def flags(options: Iterable[Option]) -> dict[str, str]:
    return {f"--{option.name}": option.meaning for option in options}


def script(template: str, case: str, listed: Callable[[dict[str, str]], str], program: Program) -> str:
    # The agent comes last, as the case of no command.
    names = sorted(program.commands, key=lambda name: name == "agent")
    cases = [
        case.format(
            pattern="*" if name == "agent" else name,
            actions=listed(program.commands[name].words("Actions")),
            flags=listed(flags(program.commands[name].options())),
            valued=valued(program.commands[name].options()),
        )
        for name in names
    ]
    return template.format(
        notice=NOTICE,
        cases="\n".join(cases),
        commands=listed(program.summaries()),
        settings=listed({setting.name: setting.flags()[0].meaning for setting in program.settings}),
        flags=listed(flags(program.setting_flags())),
        valued=valued(program.setting_flags()),
    )


def bash(program: Program) -> str:
    case = "    {pattern}) words={actions} options={flags} valued='{valued}' ;;"
    return script(BASH, case, lambda words: quote(" ".join(words)), program)


def zsh(program: Program) -> str:
    case = "  {pattern}) choices=({actions}) flags=({flags}) valued=({valued}) ;;"
    return script(ZSH, case, lambda words: " ".join(quote(":".join(pair)) for pair in words.items()), program)


def fish(program: Program) -> str:
    def line(condition: str, what: str, meaning: str) -> str:
        escaped = re.sub(r"['\\]", r"\\\g<0>", meaning)
        return f"complete -c ragent -n '{condition}' {what} -d '{escaped}'"

    def flag(condition: str, it: Option) -> str:
        return line(
            condition, f"-l {it.name}" + f" -s {it.letter}" * bool(it.letter) + " -r" * it.takes_value, it.meaning
        )

    seen = "__fish_seen_subcommand_from"
    lines = [NOTICE, *(line("__fish_use_subcommand", f"-f -a {name}", it) for name, it in program.summaries().items())]
    for name, text in program.commands.items():
        others = " ".join(other for other in program.commands if other != name)
        condition = f"not {seen} {others}" if name == "agent" else f"{seen} {name}"
        actions = text.words("Actions")
        undecided = f"{condition}; and not {seen} {' '.join(actions)}"
        lines += [line(undecided, f"-f -a {action}", meaning) for action, meaning in actions.items()]
        lines += [flag(condition, option) for option in text.options()]
    named = f"{seen} config; and {seen} {' '.join(program.commands['config'].words('Actions'))}"
    lines += [line(named, f"-f -a {it.name}", it.flags()[0].meaning) for it in program.settings]
    return "\n".join([*lines, *(flag("true", option) for option in program.setting_flags())]) + "\n"
