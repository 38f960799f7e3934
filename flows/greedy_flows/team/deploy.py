"""A model's deployments, with their schedule and the events that chain them."""

import logging
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prefect import Flow
from prefect.client.schemas.schedules import CronSchedule
from pydantic import ValidationError

from greedy_core.errors import InputError
from greedy_core.generative.source import check_sampling
from greedy_core.spec import Spec
from greedy_infra.store import Store
from greedy_tasks.upload import upload_data
from greedy_tasks.using.batch import output_file

from .. import served
from .names import DeploymentName
from .pools import prepare_pools, put_automation, put_deployment
from .server import Json, Server
from .snapshots import refuse_snapshots, snapshots_of, unshared_snapshots

CHAINED = ("finetune", "sample", "predict")
log = logging.getLogger("greedy")

# What a chained job takes from the pretraining before it: the first word of its last message, and its spec's `data`.
_NEW_VERSION: Json = {"__prefect_kind": "jinja", "template": "{{ event.resource['prefect.state-message'].split()[0] }}"}
_NEW_DATA: Json = {
    "__prefect_kind": "json",
    "value": {"__prefect_kind": "jinja", "template": "{{ flow_run.parameters['spec']['data'] | tojson }}"},
}


@dataclass(frozen=True)
class Scoring:
    """The defaults of predict/NAME, and its schedule."""

    data: str | None = None
    output: str | None = None
    schedule: CronSchedule | None = None

    def parameters(self, is_chained: bool) -> Json:
        """The two places as a worker finds them. They are never uploaded, since it must see each night's rows."""
        if self.data and self.output:
            data, output = _absolute(self.data), _absolute(self.output)
            output_file(data, output)
            return {"data": data, "output": output}
        if self.data or self.output or self.schedule or is_chained:
            raise InputError("Predicting needs both its data and its output.\nGive --predict DATA and --to OUTPUT.")
        return {"data": None, "output": None}


def _absolute(place: str) -> str:
    return place if "://" in place else str(Path(place).expanduser().absolute()) + "/" * place.endswith("/")


def deploy(
    server: Server,
    store: Store,
    spec: Spec,
    *,
    schedule: CronSchedule | None = None,
    chain: Collection[str] = (),
    finetune_spec: Spec | None = None,
    samples: int = 100,
    scoring: Scoring | None = None,
    upload: bool = True,
) -> Json:
    """Make the deployments say exactly this: a schedule or a chain that isn't given again is removed."""
    name = spec.name
    tuning = finetune_spec or spec
    _check_chain(chain, spec, tuning, samples)
    scoring = scoring or Scoring()
    places = scoring.parameters(is_chained="predict" in chain)
    if schedule:
        refuse_snapshots(snapshots_of(store, spec, upload), "A schedule")
    if "finetune" in chain:
        refuse_snapshots(unshared_snapshots(store, tuning, spec, upload), "The chained fine-tuning")
    pretraining, uploads = for_workers(store, spec, upload)
    finetuning, more_uploads = for_workers(store, finetune_spec, upload) if finetune_spec else (pretraining, {})
    notes = _schedule_notes(server, DeploymentName("pretrain", name), schedule, "--cron")
    notes += _schedule_notes(server, DeploymentName("predict", name), scoring.schedule, "--predict-cron")

    prepare_pools(server)
    # What a schedule starts runs one at a time. Other deployments have no limit: Prefect ends a limited run
    # whose lease it has lost, and a server that keeps leases in memory loses them when it restarts.
    limits = dict.fromkeys(("pretrain", *chain), 1) if schedule else {}
    limits |= {"predict": 1} if scoring.schedule else {}

    def put(flow: Flow[..., Any], parameters: Json, when: CronSchedule | None = None) -> str:
        fields = {
            "entrypoint": f"{served.__name__}.{flow.fn.__name__}",
            "description": flow.description,
            "parameter_openapi_schema": flow.parameters.model_dump_for_openapi(),
            "parameters": parameters,
            "schedules": [{"schedule": when.model_dump(mode="json")}] if when else [],
            "concurrency_limit": limits.get(flow.name),
        }
        return put_deployment(server, DeploymentName(flow.name, name), "cpu", fields)

    ids = {
        "pretrain": put(served.pretrain, {"spec": pretraining}, schedule),
        "finetune": put(served.finetune, {"model": name, "spec": finetuning}),
        "sample": put(served.sample, {"model": name, "n": samples, "label": None}),
        "grow": put(served.grow, {"spec": pretraining, "minutes": 10}),
        "predict": put(served.predict, {"model": name, **places}, scoring.schedule),
    }
    # Predictions stay the champion's, since the new version may have been held back.
    handed_on: dict[str, Json] = {"finetune": {"model": _NEW_VERSION}, "sample": {"model": _NEW_VERSION}, "predict": {}}
    if snapshots_of(store, tuning, upload):
        handed_on["finetune"]["new_data"] = _NEW_DATA
    for job in CHAINED:
        automation = _after(ids["pretrain"], ids[job], handed_on[job]) if job in chain else None
        title = f"greedy: {DeploymentName(job, name)} after {DeploymentName('pretrain', name)}"
        put_automation(server, title, automation)
    for note in notes:
        log.warning("%s", note)
    return {
        "deployments": {str(DeploymentName(job, name)): deployment for job, deployment in ids.items()},
        "cron": schedule and schedule.cron,
        "predict_cron": scoring.schedule and scoring.schedule.cron,
        "timezone": next((own.timezone for own in (schedule, scoring.schedule) if own), None),
        "chain": [job for job in CHAINED if job in chain],
        "uploads": uploads | more_uploads,
        "notes": notes,
    }


def for_workers(store: Store, spec: Spec, upload: bool) -> tuple[Json, dict[str, str]]:
    """The `spec` parameter of a run, and what was uploaded for it."""
    spec, uploads = upload_data(store, spec) if upload else (spec, {})
    return spec.model_dump(mode="json", exclude_unset=True), uploads


def cron_schedule(cron: str, timezone: str) -> CronSchedule:
    try:
        return CronSchedule(cron=cron, timezone=timezone)
    except ValidationError as error:
        if error.errors()[0]["loc"] == ("cron",):
            raise InputError(
                f'"{cron}" is not a cron expression.\n'
                'Give minute, hour, day, month and weekday: "0 2 * * *" is every night at 02:00.'
            ) from None
        raise InputError(f'"{timezone}" is not a time zone.\nGive a name such as UTC or Europe/Paris.') from None


def _check_chain(chain: Collection[str], spec: Spec, tuning: Spec, samples: int) -> None:
    if unknown := set(chain) - set(CHAINED):
        raise InputError(f'"{min(unknown)}" is not a job that can be chained.\nChoose finetune, sample or predict.')
    if "finetune" in chain and tuning.finetune is None:
        raise InputError("The spec has no `finetune` to chain.\nAdd one, or give another spec with --finetune-spec.")
    if "sample" in chain:
        check_sampling(spec.layers)
    if samples < 1:
        raise InputError(f"{samples} samples are too few.\nAsk for at least one.")


def _schedule_notes(server: Server, name: DeploymentName, schedule: CronSchedule | None, option: str) -> list[str]:
    before = server.deployment(name)
    if not schedule and before and before["schedules"]:
        return [f"The schedule of {name} was removed. Deploy with {option} to keep one."]
    return []


def _after(pretraining: str, job: str, parameters: Json) -> Json:
    """Start `job` whenever a run of `pretraining` completes, whatever the name of its last state."""
    related = {"prefect.resource.role": "deployment", "prefect.resource.id": f"prefect.deployment.{pretraining}"}
    return {
        "trigger": {
            "type": "event",
            "posture": "Reactive",
            "match": {"prefect.state-type": "COMPLETED"},
            "match_related": related,
            "expect": ["prefect.flow-run.*"],
            "for_each": ["prefect.resource.id"],
        },
        "actions": [{"type": "run-deployment", "deployment_id": job, "parameters": parameters}],
    }
