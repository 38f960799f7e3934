"""The commands that train."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.filesize import decimal

import greedy
from greedy_core.errors import InputError
from greedy_flows.held_back import is_held_back

from .common import Json, ModelName, Overrides, SpecFile, emit, print_drift, print_fields, print_table

if TYPE_CHECKING:
    from greedy.results import CompareResult, Plan, RunResult, Step, SweepResult

app = typer.Typer()


@app.command()
def init(
    data: Annotated[str, typer.Argument(metavar="DATA", help="A file, folder or glob; local, s3:// or https://.")],
    target: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="The labels' column, or its position from 1. Repeat it for flag columns."),
    ] = None,
    labels: Annotated[str | None, typer.Option(metavar="FILE", help="Labels that aren't in DATA.")] = None,
    hub: Annotated[bool, typer.Option("--hub", help="Start from a published encoder of text or photos.")] = False,
    overrides: Annotated[
        list[str] | None, typer.Option("--set", metavar="data.KEY=VALUE", help="How to read it: data.encoding=cp1252.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Print a good spec for this data."""
    from greedy_core.document import apply_overrides, parse_yaml
    from greedy_core.suggest import suggest
    from greedy_infra.services import open_services
    from greedy_tasks.stored.data import fetching

    changes = apply_overrides({"data": {}}, overrides or ())
    if list(changes) != ["data"] or not isinstance(changes["data"], dict):
        raise InputError("init can be told only about the data.\nWrite --set data.KEY=VALUE, or edit its output.")
    with fetching(open_services().store) as fetcher:
        label_files = (fetcher(labels), labels) if labels else None
        named = target[0] if target and len(target) == 1 else target or None
        text = suggest(fetcher(data), data, named, labels=label_files, settings=changes["data"], hub=hub)
    emit({"spec": parse_yaml(text, "The spec"), "yaml": text}, as_json, lambda _: print(text.rstrip()))


@app.command()
def plan(spec: SpecFile, overrides: Overrides = None, as_json: Json = False) -> None:
    """Say what would be trained and what reused, and why, without training."""
    emit(greedy.plan(spec, overrides or ()), as_json, _show_plan)


@app.command()
def run(spec: SpecFile, overrides: Overrides = None, as_json: Json = False) -> None:
    """Pretrain the layers, fine-tune, and register the model."""
    emit(greedy.run(spec, overrides or ()), as_json, show_run)


@app.command()
def finetune(model: ModelName, spec: SpecFile, overrides: Overrides = None, as_json: Json = False) -> None:
    """Fine-tune a registered stack on the spec's labels, as a new version."""
    emit(greedy.finetune(model, spec, overrides or ()), as_json, show_run)


@app.command()
def sample(
    model: ModelName,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help=".png, .npy, .csv or .parquet")],
    n: Annotated[int, typer.Option("-n", help="How many samples.")] = 100,
    label: Annotated[str | None, typer.Option(metavar="Y", help="Draw this class.")] = None,
    given: Annotated[
        str | None, typer.Option(metavar="DATA", help="One incomplete row, or N: values stay, and gaps are drawn.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Another seed gives other samples.")] = 0,
    steps: Annotated[int | None, typer.Option(help="Gibbs steps in each chain.")] = None,
    as_json: Json = False,
) -> None:
    """Draw samples from a DBN or a DBM."""
    result = greedy.sample(model, n, output, label=label, given=given, seed=seed, steps=steps)
    emit(result, as_json, lambda _: print(f"Wrote {n:,} samples from {result['model']} to {output}"))


@app.command(context_settings={"allow_extra_args": True})
def sweep(
    context: typer.Context,
    spec: SpecFile,
    grid: Annotated[
        list[str], typer.Option(metavar="KEY=A,B", help="A setting and its values. Give as many as needed.")
    ],
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Train every combination, each shared layer once, and rank them on validation rows."""
    emit(greedy.sweep(spec, _parse_grid([*grid, *context.args]), overrides or ()), as_json, _show_sweep)


@app.command()
def grow(
    spec: SpecFile,
    minutes: Annotated[float, typer.Option(help="It gives its best so far when these are up.")] = 10,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Print a spec whose layers and fine-tuner were chosen on this data's labels."""
    result = greedy.grow(spec, overrides or (), minutes=minutes)
    from greedy_core.suggest import written

    text = written(result["spec"], [*result["summary"], f"The tree that was tried: {result['report']}"])
    emit({**result, "yaml": text}, as_json, lambda _: print(text.rstrip()))


@app.command()
def compare(
    spec: SpecFile,
    repeats: Annotated[int, typer.Option(help="Seeds and label draws; with no test rows, folds. 2 to 100.")] = 5,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Say whether pretraining helps on this data, and which method to use."""
    emit(greedy.compare(spec, overrides or (), repeats=repeats), as_json, _show_comparison)


def _parse_grid(axes: list[str]) -> dict[str, list[Any]]:
    from greedy_core.document import parse_yaml

    grid: dict[str, list[Any]] = {}
    for axis in axes:
        key, _, values = (part.strip() for part in axis.partition("="))
        if not key or not values:
            raise InputError(f"--grid {axis}: it has no values.\nWrite KEY=A,B, such as layers.0.units=100,500.")
        if key in grid:
            raise InputError(f"--grid names {key} twice.\nGive all its values at once: {key}=A,B.")
        grid[key] = parse_yaml(f"[{values}]", f"--grid {axis}")
    return grid


def show_run(result: "RunResult") -> None:
    fields: dict[str, object] = {
        f"layer {number}": f"{'reused' if layer['reused'] else 'trained':7}  {layer['digest'][:12]}"
        for number, layer in enumerate(result["layers"], start=1)
    }
    if tuning := result["finetune"]:
        fields["fine-tune"] = f"{'reused' if tuning['reused'] else 'trained':7}  {tuning['digest'][:12]}"
    fields |= result["metrics"]
    fields["model"] = result["model"] + ("" if result["new_version"] else " (registered before)")
    decision = result["promotion"]
    if result["new_version"] or is_held_back(decision, is_champion=result["champion"] == result["model"]):
        fields["promoted"] = f"{'yes' if decision['promoted'] else 'no'}: {decision['reason']}"
    print_fields(fields | {"champion": result["champion"], "report": result["report"]})
    print_drift(result["drift"])


def _show_plan(plan: "Plan") -> None:
    print(
        "{rows:,} training rows ({labelled:,} labelled), {test_rows:,} test rows, {features:,} features".format(
            **plan["data"]
        )
    )
    for note in plan["notes"]:
        print(note)
    for number, layer in enumerate(plan["layers"], start=1):
        _show_step(f"layer {number}", layer)
        shape = " × ".join(f"{side:,}" for side in layer["shape"])
        time = "" if layer["reused"] else f"; roughly {max(1, layer['seconds']):,.0f} s on two cores"
        print(f"  output: {shape}, stored in {decimal(layer['bytes'])}{time}")
    if plan["finetune"]:
        _show_step("fine-tune", plan["finetune"])


def _show_step(name: str, step: "Step") -> None:
    print(f"\n{name}: {'reuse' if step['reused'] else 'train'}, as {step['reason']}")
    print("  " + ", ".join(f"{key}: {value}" for key, value in step["settings"].items() if value is not None))


def _show_sweep(result: "SweepResult") -> None:
    ranked = enumerate(result["results"], start=1)
    rows = [(rank, row["metrics"][result["metric"]], " ".join(row["set"])) for rank, row in ranked]
    print_table(["rank", result["metric"], "settings"], rows)
    for failure in result["failed"]:
        print(f"{' '.join(failure['set'])}: {failure['error']}")
    print(f"\n{result['layers_trained']} layers trained, {result['layers_reused']} reused.")
    print("To register the best, run the spec with:", end=" ")
    print(shlex.join(word for override in result["best"] for word in ("--set", override)))


def _show_comparison(result: "CompareResult") -> None:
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
