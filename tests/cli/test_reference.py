"""The manual's page on the command names what the command has, and nothing else."""

import re
from pathlib import Path

import click
import pytest

from lineal.cli.commands import app

PAGE = (Path(__file__).parents[2] / "docs/reference/command.md").read_text(encoding="utf-8")
SECTIONS = re.split(r"^#+ ", PAGE, flags=re.MULTILINE)
CONTEXT = click.Context(app)
NAMES = app.list_commands(CONTEXT)


def flags_in(text):
    return set(re.findall(r"`(--[a-z][a-z0-9-]*)", text))


def flags_of(name):
    parameters = app.get_command(CONTEXT, name).params
    spellings = [flag for each in parameters for flag in (*each.opts, *each.secondary_opts)]
    return {flag for flag in spellings if flag.startswith("--")}


@pytest.mark.parametrize("name", NAMES)
def test_each_command_is_described_with_all_its_flags(name):
    [reading] = [text for text in SECTIONS if text.startswith("Flags for reading")]
    own = [text for text in SECTIONS if re.search(rf"^(\| )?`lineal {name}[ `]", text, re.M)]
    assert own
    assert flags_of(name) <= flags_in(reading + "".join(own))


def test_the_page_names_no_flag_that_is_gone():
    assert flags_in(PAGE) <= {"--help", "--version"}.union(*map(flags_of, NAMES))
