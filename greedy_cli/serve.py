"""The command that answers requests with a registered model."""

from typing import Annotated

import typer

import greedy

from .common import ModelName

app = typer.Typer()


@app.command()
def serve(
    model: ModelName,
    host: Annotated[str, typer.Option(help="The address to listen on. The server has no password.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65_535, help="0 takes any free port.")] = 5001,
) -> None:
    """Answer HTTP requests until Ctrl-C. NAME and NAME@ALIAS follow each promotion and rollback."""
    greedy.serve(model, host, port)
