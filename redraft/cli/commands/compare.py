"""Running the same jobs in several ways."""

import typer

app = typer.Typer()
