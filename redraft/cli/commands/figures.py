"""Measuring what jobs came to."""

import typer

app = typer.Typer()
