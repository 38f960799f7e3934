"""The commands that look at the registry, or change its champions."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

import greedy
from greedy_flows.held_back import is_held_back

from .common import Json, ModelName, cell, emit, print_table

if TYPE_CHECKING:
    from greedy.results import ChampionChange

app = typer.Typer()

_HEADLINES = ("cv_error", "cv_rmse", "test_error", "test_rmse", "test_reconstruction_error")


@app.command()
def models(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Only this model.")] = None,
    as_json: Json = False,
) -> None:
    """List the registered versions."""
    emit({"models": greedy.models(name)}, as_json, _show_models)


@app.command()
def promote(model: ModelName, as_json: Json = False) -> None:
    """Make a version the champion."""
    emit(greedy.promote(model), as_json, _show_change)


@app.command()
def rollback(name: Annotated[str, typer.Argument(metavar="NAME")], as_json: Json = False) -> None:
    """Bring back the champion before this one."""
    emit(greedy.rollback(name), as_json, _show_change)


def _show_models(result: dict[str, Any]) -> None:
    def headline(metrics: dict[str, float]) -> str | None:
        return next((f"{name} {cell(metrics[name])}" for name in _HEADLINES if name in metrics), None)

    rows = [
        (
            f"{found['name']}/{found['version']}",
            ", ".join(found["aliases"]),
            "held back" if _is_held_back(found) else "",
            found["created"],
            headline(found["metrics"]),
        )
        for found in result["models"]
    ]
    if rows:
        print_table(["model", "aliases", "gate", "created", "score"], rows)
    else:
        print("No model is registered yet. `greedy run SPEC` makes one.")
    for found in filter(_is_held_back, result["models"]):
        print(f"\n{found['name']}/{found['version']} was held back: {found['promotion']['reason']}")


def _is_held_back(version: dict[str, Any]) -> bool:
    return is_held_back(version["promotion"], is_champion="champion" in version["aliases"])


def _show_change(change: "ChampionChange") -> None:
    print(f"The champion is {change['model']}" + (f"; it was {change['previous']}" if change["previous"] else ""))
