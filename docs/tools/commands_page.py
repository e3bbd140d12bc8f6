"""The reference of the commands, from their parser."""

import argparse

from gridshard.cli import make_parser

INTRODUCTION = """\
# Commands

`gridshard COMMAND --help` prints the same in a terminal, and `gridshard --version` prints the release.
After bad input, a command prints a few lines with the cause and the fix, and its exit status is not 0.
"""


def commands_page() -> str:
    # argparse has no public way to list a parser's arguments.
    (commands,) = (action for action in make_parser()._actions if action.dest == "command")
    purposes = {choice.dest: choice.help for choice in commands._choices_actions}
    overview = [f"| [`{name}`](#{name}) | {purpose} |" for name, purpose in purposes.items()]
    sections = [_section(name, parser) for name, parser in commands.choices.items()]
    return "\n".join([INTRODUCTION, "| command | use it to |", "| --- | --- |", *overview, "", *sections])


def _section(name: str, parser: argparse.ArgumentParser) -> str:
    arguments = [action for action in parser._actions if action.dest != "help"]
    usage = " ".join(["gridshard", name, *map(_usage, arguments)])
    rows = [f"| `{_spellings(action)}` | {action.help % vars(action)} |" for action in arguments]
    table = "\n".join(["| argument | meaning |", "| --- | --- |", *rows])
    return f"## {name}\n\n```text\n{usage}\n```\n\n{parser.description.strip()}\n\n{table}\n"


def _value(action: argparse.Action) -> str:
    if action.nargs == 0:
        return ""
    return "{" + ",".join(action.choices) + "}" if action.choices else action.metavar or action.dest.upper()


def _spellings(action: argparse.Action) -> str:
    return f"{', '.join(action.option_strings)} {_value(action)}".strip()


def _usage(action: argparse.Action) -> str:
    text = " ".join([*action.option_strings[:1], _value(action)]).strip() + "..." * (action.nargs == "+")
    return text if action.required else f"[{text}]"
