"""The commands `means`, `contrasts` and `effects`."""

import click

COMMANDS: list[click.Command] = []
