"""What every command shares: its options, and how it prints."""

import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

DRIFT_SHOWN = 10

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object on stdout, and all else on stderr.")]
SpecFile = Annotated[Path, typer.Argument(metavar="SPEC", help="A YAML or JSON spec.", show_default=False)]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change the spec, with a YAML value: layers.1.units=256."),
]
ModelName = Annotated[
    str, typer.Argument(metavar="MODEL", help="NAME, NAME/VERSION, NAME@ALIAS or a models:/ URI.", show_default=False)
]


def emit(result: Mapping[str, Any], as_json: bool, show: Callable[[Any], None]) -> None:
    """Print a command's result: as JSON, or through `show` for people."""
    if as_json:
        print(json.dumps(_finite(result), indent=2))
    else:
        show(result)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned plain text: no cell is read as markup, wrapped or cut."""
    lines = [list(header), *([cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(text.ljust(width) for text, width in zip(line, widths, strict=True)).rstrip())


def print_fields(fields: Mapping[str, object]) -> None:
    width = max(map(len, fields), default=0)
    for name, value in fields.items():
        print(f"{name:{width}}  {cell(value)}")


def print_drift(drift: Sequence[Mapping[str, Any]]) -> None:
    for column in drift[:DRIFT_SHOWN]:
        print(f"drift: {column['column']}: {column['detail']}")
    if len(drift) > DRIFT_SHOWN:
        print(f"drift: and {len(drift) - DRIFT_SHOWN:,} more, which --json lists")


def cell(value: object) -> str:
    return "-" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)


def _finite(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
