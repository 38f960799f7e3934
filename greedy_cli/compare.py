"""`greedy compare`."""

from typing import TYPE_CHECKING, Annotated

import typer

from .common import Json, Overrides, SpecFile, emit, print_fields, print_table

if TYPE_CHECKING:
    from greedy.comparing import CompareResult

app = typer.Typer()


@app.command()
def compare(
    spec: SpecFile,
    repeats: Annotated[int, typer.Option(help="Seeds and label draws; with no test rows, folds. 2 to 100.")] = 5,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Say whether pretraining helps on this data, and which method to use."""
    from greedy.comparing import compare

    emit(compare(spec, overrides or (), repeats=repeats), as_json, _show)


def _show(result: "CompareResult") -> None:
    form = ".2%" if result["metric"] == "error" else ".5g"
    print(*result["summary"], "", sep="\n")
    print_table(
        ["method", result["metric"], "95% interval"],
        (
            [method, f"{found['error']:{form}}", " to ".join(f"{end:{form}}" for end in found["interval"])]
            for method, found in sorted(result["methods"].items(), key=lambda item: item[1]["error"])
        ),
    )
    print("", *(f"note: {note}" for note in result["notes"]), sep="\n")
    print_fields({"report": result["report"]})
