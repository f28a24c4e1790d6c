"""The commands `explain`, `importance` and `score`."""

import click

COMMANDS: list[click.Command] = []
