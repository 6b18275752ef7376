"""Sphinx directives that make the tables of flags, options and presets from the code."""

import argparse
import re
from collections.abc import Iterable, Sequence

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective
from sphinx.util.typing import ExtensionMetadata

from fastframes._cli import make_parser
from fastframes._cli._training import agent_parser
from fastframes.harness._algorithms.choosing import ALGORITHMS
from fastframes.harness._config.options import Declared, declared
from fastframes.harness._envs.masks import AUTO

# Text in backticks, and bare flags and JSON, whose hyphens and quotes Sphinx would typeset.
_CODE = re.compile(r"`([^`]+)`|(--[a-z][a-z-]*|'\{.*\}')")


def _paragraph(text: str) -> nodes.paragraph:
    paragraph, end = nodes.paragraph(), 0
    for match in _CODE.finditer(text):
        paragraph += nodes.Text(text[end : match.start()])
        paragraph += nodes.literal(text=match[1] or match[2])
        end = match.end()
    paragraph += nodes.Text(text[end:])
    return paragraph


def _row(cells: Sequence[str]) -> nodes.row:
    return nodes.row("", *(nodes.entry("", _paragraph(cell)) for cell in cells))


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> nodes.table:
    group = nodes.tgroup("", *(nodes.colspec(colwidth=1) for _ in head), cols=len(head))
    group += [nodes.thead("", _row(head)), nodes.tbody("", *map(_row, rows))]
    return nodes.table("", group, classes=["colwidths-auto"])


def _spelled(value: object) -> str:
    """A value as a flag takes it, or a switch's as a config file does."""
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def _parser_of(command: str) -> argparse.ArgumentParser:
    if command == "train":  # Its flags come after the agent, and have a parser of their own.
        return agent_parser(command, "ppo", usage="", description="")
    (commands,) = (a for a in make_parser()._actions if isinstance(a, argparse._SubParsersAction))
    parser: argparse.ArgumentParser = commands.choices[command]
    return parser


def _flag_row(action: argparse.Action) -> tuple[str, str]:
    value = str(action.metavar or "|".join(map(str, action.choices or ())))
    value = {"?": f"[{value}]", "+": f"{value} ..."}.get(str(action.nargs), value)
    return f"`{' '.join([*action.option_strings, value]).strip()}`", str(action.help) % vars(action)


class FlagTables(SphinxDirective):
    """`{flags} COMMAND`: what its `--help` prints, but for an agent's options."""

    required_arguments = 1

    def run(self) -> list[nodes.Node]:
        parser, found = _parser_of(self.arguments[0]), list[nodes.Node]()
        plain = parser._positionals, parser._optionals
        groups = {"Argument": [action for group in plain for action in group._group_actions]}
        for group in parser._action_groups:
            if group not in plain and group.title and group.title != "changes to the preset":
                groups[group.title.capitalize()] = group._group_actions
        if parser.description:
            found.append(_paragraph(parser.description))
        for title, actions in groups.items():
            rows = [_flag_row(action) for action in actions if action.dest != "help"]
            found.append(_table((title, "Meaning"), rows))
        if parser.epilog:
            found.append(_paragraph(parser.epilog))
        return found


def _shared(agents: Iterable[str]) -> dict[str, Declared]:
    """The options that all these agents declare alike."""
    first, *others = (declared(ALGORITHMS[agent].Options) for agent in agents)
    return {name: one for name, one in first.items() if all(o.get(name) == one for o in others)}


def _option_row(name: str, option: Declared) -> tuple[str, str, str]:
    default = AUTO if name == "action_mask" else option.default  # Every preset starts from that.
    choices = "|".join(option.choices)
    return (
        f"`{name}`",
        "" if default in (None, "") else f"`{_spelled(default)}`",
        f"`{choices}`. {option.doc}" if choices else option.doc,
    )


class OptionTable(SphinxDirective):
    """`{options} AGENT ...`: the options that these share, but not those of a wider group."""

    required_arguments, optional_arguments = 1, len(ALGORITHMS) - 1

    def run(self) -> list[nodes.Node]:
        options = _shared(self.arguments)
        for wider in ALGORITHMS, ("ppo", "a3c"):
            if set(self.arguments) < set(wider):
                options = {name: o for name, o in options.items() if name not in _shared(wider)}
        rows = [_option_row(name, option) for name, option in options.items()]
        return [_table(("Option", "Default", "Meaning"), rows)]


class PresetTable(SphinxDirective):
    """`{presets}`: what each preset of each agent changes."""

    def run(self) -> list[nodes.Node]:
        rows = [
            (agent.upper(), f"`{name}`", ", ".join(f"`{k}={_spelled(v)}`" for k, v in to.items()))
            for agent, algorithm in ALGORITHMS.items()
            for name, to in algorithm.presets.items()
        ]
        return [_table(("Agent", "Preset", "Changes to the defaults"), rows)]


def _pages_with_tables(app: Sphinx, *_: object) -> list[str]:
    """They are read again in every build, since Sphinx does not see the code change."""
    return ["commands", "options"]


def setup(app: Sphinx) -> ExtensionMetadata:
    app.add_directive("flags", FlagTables)
    app.add_directive("options", OptionTable)
    app.add_directive("presets", PresetTable)
    app.connect("env-get-outdated", _pages_with_tables)
    return {"parallel_read_safe": True}
