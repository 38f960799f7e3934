"""The command that torchrun starts on every rank."""

from typing import Annotated

import typer

from .common import Json, Overrides, SpecFile, emit, print_table

app = typer.Typer()


@app.command()
def distribute(
    spec: SpecFile,
    join_timeout: Annotated[
        float, typer.Option(metavar="SECONDS", min=1, help="How long to wait for all ranks.")
    ] = 120,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Under torchrun, train each missing layer across the ranks. `greedy run` then reuses the layers."""
    from greedy_core.spec import load_spec
    from greedy_infra.services import open_services

    services = open_services()
    from greedy_tasks.training.ranks import train_on_ranks

    result = train_on_ranks(services, load_spec(spec, overrides or ()), join_timeout)
    if result:  # only the first rank prints
        rows = [(number, layer["digest"], layer["reused"]) for number, layer in enumerate(result["layers"], start=1)]
        emit(result, as_json, lambda _: print_table(("layer", "digest", "reused"), rows))
