"""The commands that use a registered model. None runs a flow."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import greedy

from .common import Json, ModelName, emit, print_drift, print_fields, print_table

if TYPE_CHECKING:
    from greedy.results import Evaluation, Export

app = typer.Typer()

Rows = Annotated[str, typer.Argument(metavar="DATA", help="A file, folder or glob; local, s3:// or https://.")]
Output = Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help=".csv, .tsv, .parquet or .npy")]
LabelFile = Annotated[str | None, typer.Option("--labels", metavar="FILE", help="Labels that aren't in DATA.")]
Threshold = Annotated[
    float | None, typer.Option(metavar="P", help="Predict the second of two classes from this probability up.")
]
Coverage = Annotated[
    float | None, typer.Option(metavar="SHARE", help="Add a set of classes or an interval, right for this share.")
]
FalseAlarms = Annotated[
    float | None, typer.Option(metavar="SHARE", help="Of normal rows that may raise the alarm. Usually 0.01.")
]
SHOWN_EVENTS = 20


@app.command()
def predict(
    model: ModelName,
    data: Rows,
    output: Output,
    threshold: Threshold = None,
    coverage: Coverage = None,
    explain: Annotated[
        int | None, typer.Option(metavar="K", help="Add the K columns that moved each prediction most.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Write each row's id, prediction and class probabilities, in input order."""
    _write(model, "predict", data, output, as_json, threshold=threshold, coverage=coverage, explain=explain)


@app.command()
def embed(
    model: ModelName,
    data: Rows,
    output: Output,
    layer: Annotated[int | None, typer.Option(metavar="K", help="This layer's output, counted from 1.")] = None,
    as_json: Json = False,
) -> None:
    """Write each row's features."""
    _write(model, "embed", data, output, as_json, layer=layer)


@app.command()
def score(
    model: ModelName,
    data: Rows,
    output: Output,
    false_alarms: FalseAlarms = None,
    maps: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Write a heat map of each photo here.")] = None,
    explain: Annotated[
        int | None, typer.Option(metavar="K", help="Add the K columns or channels that are most unusual.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Write each row's anomaly score, its p-value and whether it is an alarm. For recordings, list the events too."""
    from greedy_infra.services import open_services
    from greedy_tasks.using.alarms import write_scores
    from greedy_tasks.versions.registered import load_model

    services = open_services()
    version = services.registry.resolve(model)
    loaded = load_model(services, version).on_best_device()
    found = write_scores(services.store, loaded, data, output, maps, false_alarms=false_alarms, explain=explain)
    emit({"model": version.uri, **found}, as_json, _show_scores)


@app.command()
def evaluate(
    model: ModelName,
    data: Rows,
    labels: LabelFile = None,
    likelihood: Annotated[bool, typer.Option("--likelihood", help="Estimate the log-likelihood too.")] = False,
    as_json: Json = False,
) -> None:
    """Score a model on new data, and say which columns have drifted."""
    emit(greedy.evaluate(model, data, labels, likelihood=likelihood), as_json, _show_evaluation)


@app.command()
def to_label(
    model: ModelName,
    data: Rows,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help=".csv, .xlsx, .parquet, or .json for Label Studio")
    ],
    n: Annotated[int, typer.Option("-n", help="How many rows.")] = 50,
    labels: LabelFile = None,
    as_json: Json = False,
) -> None:
    """Write the rows that are most worth labelling, and a page on which to label them."""
    from greedy_infra.services import open_services
    from greedy_tasks.using.label_sheets import check_place
    from greedy_tasks.using.labelling import rows_to_label

    check_place(output, data, labels)
    services = open_services()
    version = services.registry.resolve(model)
    choice = rows_to_label(services, version, data, labels, n, output)
    result = {"model": version.uri, "rows": len(choice.table), "output": str(output), "page": None, **choice.beside}
    emit(result | {"notes": choice.notes}, as_json, _show_choice)


@app.command()
def export(
    model: ModelName,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help=".onnx")],
    threshold: Threshold = None,
    coverage: Coverage = None,
    false_alarms: FalseAlarms = None,
    as_json: Json = False,
) -> None:
    """Write the model, with its preprocessing, as one graph that onnxruntime runs with no torch."""
    result = greedy.export(model, output, threshold=threshold, coverage=coverage, false_alarms=false_alarms)
    emit(result, as_json, _show_export)


@app.command()
def serve(
    model: ModelName,
    host: Annotated[str, typer.Option(help="The address to listen on. The server has no password.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65_535, help="0 takes any free port.")] = 5001,
) -> None:
    """Answer HTTP requests until Ctrl-C. NAME and NAME@ALIAS follow each promotion and rollback."""
    greedy.serve(model, host, port)


def _show_scores(result: dict[str, Any]) -> None:
    print(f"Wrote {result['rows']:,} rows from {result['model']} to {result['output']}")
    if "alarms" in result:
        print(f"{result['alarms']:,} are alarms. Of normal rows, {result['false_alarms']:.2%} would be.")
    if "events" in result:
        events = result["events"]
        print(f"Wrote {len(events):,} events to {result['events_output']}")
        if events:
            print_table(list(events[0]), [list(event.values()) for event in events[:SHOWN_EVENTS]])


def _show_export(result: "Export") -> None:
    print(f"Wrote {result['model']} to {result['output']} ({result['bytes'] / 1000:,.0f} kB)")
    ports = [("input", port) for port in result["inputs"]] + [("output", port) for port in result["outputs"]]
    rows = [(role, port["name"], port["type"], " × ".join(map(str, port["shape"]))) for role, port in ports]
    print_table(["", "name", "type", "shape"], rows)
    for note in result["notes"]:
        print(note)


def _show_choice(result: dict[str, Any]) -> None:
    print(f"Wrote the {result['rows']:,} rows that {result['model']} most needs labels for to {result['output']}")
    if result["page"]:
        print(f"Fill in its column `label`, or open {result['page']} and save the labels from there.")
    else:
        print(f"Import it into a Label Studio project whose labelling setup is {result['configuration']}, and export.")
    print("Then put the file in the folder that data.labels names, and run the spec again.")
    for note in result["notes"]:
        print(note)


def _write(model: str, method: str, data: str, output: Path, as_json: bool, **options: Any) -> None:
    from greedy_infra.services import open_services
    from greedy_tasks.versions.registered import load_model, write_outputs

    services = open_services()
    version = services.registry.resolve(model)
    loaded = load_model(services, version).on_best_device()
    apply = partial(getattr(loaded, method), **options)
    rows = write_outputs(services.store, loaded, apply, data, output)
    result = {"model": version.uri, "rows": rows, "output": str(output)}
    emit(result, as_json, lambda _: print(f"Wrote {rows:,} rows from {version.uri} to {output}"))


def _show_evaluation(result: "Evaluation") -> None:
    metrics = dict(result["metrics"])
    metrics |= {f"log_likelihood.{name}": value for name, value in metrics.pop("log_likelihood", {}).items()}
    counts = {"rows": result["rows"], "labelled": result["labelled"], "trained_on": result["trained_on"]}
    flattered = result.get("metrics_with_trained_rows", {})
    metrics |= {f"{name} with trained rows": flattered[name] for name in ("error", "rmse") if name in flattered}
    print_fields({"model": result["model"], **counts, **metrics})
    print_drift(result["drift"])
    for note in result["notes"]:
        print(note)
