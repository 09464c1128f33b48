"""Looking after what jobs remember."""

import typer

app = typer.Typer()
