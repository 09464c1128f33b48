"""Answering jobs that wait for a person."""

import typer

app = typer.Typer()
