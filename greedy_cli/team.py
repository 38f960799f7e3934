"""The commands that use a team's workers, and those that look after its services."""

import signal
import sys
import webbrowser
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.filesize import decimal

import greedy

from .common import Json, Overrides, SpecFile, emit, print_fields, print_table
from .train import show_run

if TYPE_CHECKING:
    from greedy.team import Collected, Deployed, Health

app = typer.Typer()

RunId = Annotated[str, typer.Argument(metavar="FLOW_RUN_ID", help="As `submit` printed it.", show_default=False)]
Wait = Annotated[bool, typer.Option("--wait", help="Follow the run to its result. Ctrl-C leaves it running.")]
Upload = Annotated[bool, typer.Option(help="Copy local data to the store. Without it, workers read the same paths.")]


@app.command()
def deploy(
    spec: SpecFile,
    cron: Annotated[str | None, typer.Option(metavar="EXPR", help='Pretrain on a schedule: "0 2 * * *".')] = None,
    timezone: Annotated[str, typer.Option(metavar="ZONE", help="The schedule's time zone.")] = "UTC",
    chain: Annotated[
        list[str] | None, typer.Option(metavar="JOB", help="Run finetune, sample or predict after each pretraining.")
    ] = None,
    finetune_spec: Annotated[
        Path | None, typer.Option(metavar="SPEC", help="The default spec of finetune/NAME, if it is another.")
    ] = None,
    samples: Annotated[int, typer.Option(metavar="N", help="The default n of sample/NAME.")] = 100,
    predict: Annotated[str | None, typer.Option(metavar="DATA", help="The default data of predict/NAME.")] = None,
    to: Annotated[str | None, typer.Option(metavar="OUTPUT", help="Its default output: a file or a folder.")] = None,
    predict_cron: Annotated[str | None, typer.Option(metavar="EXPR", help="Predict on a schedule.")] = None,
    upload: Upload = True,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Create or replace the deployments pretrain/NAME, finetune/NAME, sample/NAME, grow/NAME and predict/NAME."""
    deployed = greedy.deploy(
        spec,
        overrides or (),
        cron=cron,
        timezone=timezone,
        chain=chain or (),
        finetune_spec=finetune_spec,
        samples=samples,
        predict=predict,
        to=to,
        predict_cron=predict_cron,
        upload=upload,
    )
    emit(deployed, as_json, _show_deployed)


@app.command()
def submit(
    spec: SpecFile,
    wait: Wait = False,
    idempotency_key: Annotated[
        str | None, typer.Option(metavar="KEY", help="Submitting again with this key starts no second run.")
    ] = None,
    upload: Upload = True,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Start a run on the workers."""
    started = greedy.submit(spec, overrides or (), wait=wait, idempotency_key=idempotency_key, upload=upload)
    emit(started, as_json, _show_outcome)


@app.command()
def result(flow_run_id: RunId, wait: Wait = False, as_json: Json = False) -> None:
    """Show a run's state, and its result once it has one."""
    emit(greedy.result(flow_run_id, wait=wait), as_json, _show_outcome)


@app.command()
def cancel(flow_run_id: RunId, as_json: Json = False) -> None:
    """Stop a run and its jobs on the workers."""
    emit(greedy.cancel(flow_run_id), as_json, print_fields)


@app.command()
def ui(as_json: Json = False) -> None:
    """Open Prefect and MLflow. The embedded ones are served, to you alone, until Ctrl-C."""
    from greedy_infra.services import open_services
    from greedy_infra.ui.dashboards import dashboards

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # so that the servers are stopped too
    with dashboards(open_services()) as pages:
        emit(pages.addresses(), as_json, print_fields)
        sys.stdout.flush()
        if sys.stdout.isatty():
            for address in pages.addresses_for_a_browser():
                webbrowser.open(address)
        pages.wait()


@app.command()
def doctor(as_json: Json = False) -> None:
    """Check every service and work pool, and say how to fix what is wrong."""
    health = greedy.doctor()
    emit(health, as_json, _show_health)
    raise typer.Exit(0 if health["ok"] else 1)


@app.command()
def gc(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    older_than: Annotated[float, typer.Option(metavar="DAYS", help="Keep whatever is newer than this.")] = 0,
    as_json: Json = False,
) -> None:
    """Free storage: remove what no registered version or run needs."""
    emit(greedy.gc(dry_run=dry_run, older_than=older_than), as_json, _show_collected)


def _show_deployed(deployed: "Deployed") -> None:
    from greedy_flows.team.names import DeploymentName

    starts = dict.fromkeys(deployed["chain"], "after each pretraining")
    if deployed["cron"]:
        starts["pretrain"] = f"{deployed['cron']} ({deployed['timezone']})"
    if deployed["predict_cron"]:
        nightly = f"{deployed['predict_cron']} ({deployed['timezone']})"
        starts["predict"] = " and ".join(filter(None, [nightly, starts.get("predict")]))
    rows = []
    for name, deployment_id in deployed["deployments"].items():
        flow = DeploymentName.parse(name).flow
        rows.append((name, starts.get(flow, "on request"), deployment_id))
    print_table(("deployment", "starts", "id"), rows)


def _show_outcome(outcome: Any) -> None:
    if "layers" in outcome:
        show_run(outcome)
    else:
        print_fields({name: value for name, value in outcome.items() if name not in ("uploads", "created")})


def _show_health(health: "Health") -> None:
    for check in health["checks"]:
        print(f"{'ok' if check['ok'] else 'FAILED':6}  {check['name']:10}  {check['detail']}")
        if check["fix"]:
            print(f"{'':20}{check['fix']}")


def _show_collected(collected: "Collected") -> None:
    print_fields({folder: decimal(size) for folder, size in collected["folders"].items()})
    verb = "Would remove" if collected["dry_run"] else "Removed"
    print(f"{verb} {collected['objects']:,} objects, {decimal(collected['bytes'])}", *collected["notes"], sep="\n")
