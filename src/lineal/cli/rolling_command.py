"""`lineal rolling`."""

import click

COMMANDS: list[click.Command] = []
