"""The jobs that run as flows. Each refuses bad input first, and only then starts or calls a Prefect server."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, cast

from greedy_core.readers.write import save_raw
from greedy_core.spec import Spec, apply_overrides, load_spec, parse_spec
from greedy_flows.runtime import prefect_api
from greedy_infra.services import Services, open_services
from greedy_infra.store import Blob
from greedy_tasks.training import plan as planning
from greedy_tasks.training.grid import sweep_candidates
from greedy_tasks.training.resolve import tuning_data
from greedy_tasks.training.start import starting_point
from greedy_tasks.using import samples
from greedy_tasks.versions.registered import load_model

from .results import CompareResult, GrowResult, Plan, RunResult, SampleResult, SweepResult

SpecLike = str | os.PathLike[str] | Mapping[str, Any]


def run(spec: SpecLike, overrides: Sequence[str] = ()) -> RunResult:
    """Pretrain, fine-tune and register. `spec` is a file or a mapping, whose data may be DataFrames or arrays."""
    services = open_services()
    with _job(services, spec, overrides) as parsed:
        starting_point(services, parsed)
        with prefect_api(services):
            from greedy_flows.pretrain import pretrain

            return cast(RunResult, pretrain(as_parameter(parsed)))


def plan(spec: SpecLike, overrides: Sequence[str] = ()) -> Plan:
    """What `run` would train and reuse, and why."""
    services = open_services()
    with opened(services, spec, overrides) as parsed:
        return cast(Plan, planning.plan(services, parsed))


def finetune(model: str, spec: SpecLike, overrides: Sequence[str] = ()) -> RunResult:
    """Fine-tune a registered stack on the spec's labels, as a new version."""
    services = open_services()
    with _job(services, spec, overrides) as parsed:
        version = services.registry.resolve(model)
        tuning_data(services.store, parsed, load_model(services, version))
        with prefect_api(services):
            from greedy_flows.finetune import finetune

            return cast(RunResult, finetune(version.uri, as_parameter(parsed)))


def sweep(spec: SpecLike, grid: Mapping[str, Sequence[Any]], overrides: Sequence[str] = ()) -> SweepResult:
    """Train every combination, such as {"layers.0.units": [100, 500]}, and rank them. Nothing is registered."""
    values = {key: list(choices) for key, choices in grid.items()}
    services = open_services()
    with _job(services, spec, overrides) as parsed:
        sweep_candidates(services.store, as_parameter(parsed), values)
        with prefect_api(services):
            from greedy_flows.sweep import sweep

            return cast(SweepResult, sweep(as_parameter(parsed), values))


def grow(spec: SpecLike, overrides: Sequence[str] = (), *, minutes: float = 10) -> GrowResult:
    """Choose the layers one at a time on the labels, and then the fine-tuner. `run` reuses the layers of its `spec`."""
    began = time.time()
    from greedy_core.growing.trials import Candidate, check_minutes  # its baselines are slow to import
    from greedy_tasks.training.trials import data_to_grow_on

    check_minutes(minutes)
    services = open_services()
    with _job(services, spec, overrides) as parsed:
        data_to_grow_on(services.store, parsed)
        document = as_parameter(parsed)
        with prefect_api(services):
            from greedy_flows.grow import grow

            result = grow(document, minutes, began)
    if isinstance(spec, Mapping):  # the files that were made for rows in memory have gone
        document["data"] |= {name: rows for name, rows in spec["data"].items() if _is_in_memory(name, rows)}
    return cast(GrowResult, result | {"spec": Candidate(**result["grown"]).within(document)})


def compare(spec: SpecLike, overrides: Sequence[str] = (), *, repeats: int = 5) -> CompareResult:
    """Set the pretrained network beside the same one from scratch, joint pretraining and the usual baselines."""
    from greedy_tasks.scoring.compare import request_for  # its baselines are slow to import

    services = open_services()
    with _job(services, spec, overrides) as parsed:
        request_for(services.store, parsed, repeats)
        with prefect_api(services):
            from greedy_flows.compare import compare

            return cast(CompareResult, compare(as_parameter(parsed), repeats))


def sample(
    model: str,
    n: int = 100,
    output: str | os.PathLike[str] | None = None,
    *,
    label: str | int | None = None,
    given: Any = None,
    seed: int = 0,
    steps: int | None = None,
) -> SampleResult:
    """Draw from a DBN or DBM. `given` is one incomplete row, or `n`: their values stay, and their gaps are drawn."""
    services = open_services()
    path = None if output is None else Path(output)
    version = services.registry.resolve(model)
    loaded = load_model(services, version)
    request = samples.Request(model=version.uri, n=n, label=label, seed=seed, steps=steps)
    samples.check(loaded, request, path)
    clamped = None if given is None else samples.store_given(services.store, loaded, given, n).model_dump()
    with prefect_api(services):
        from greedy_flows.sample import sample

        result = sample(version.uri, n, request.label, seed, steps, clamped)
    if path:
        uri = result["picture" if path.suffix.lower() == ".png" else "samples"]
        samples.write(services.store, Blob.at(uri), path)
    return cast(SampleResult, result | {"output": path and str(path)})


@contextmanager
def _job(services: Services, spec: SpecLike, overrides: Sequence[str]) -> Iterator[Spec]:
    """The checked spec. Checking its data prepares it, and a cluster can only help with that through Prefect."""
    cluster = prefect_api(services) if services.settings.ray_address else nullcontext()
    with opened(services, spec, overrides) as parsed, cluster:
        yield parsed


@contextmanager
def opened(services: Services, spec: SpecLike, overrides: Sequence[str]) -> Iterator[Spec]:
    """The checked spec. Any files made for rows in memory last as long as the block."""
    if not isinstance(spec, Mapping):
        yield load_spec(Path(spec), overrides)
        return
    with services.store.scratch() as scratch:
        document = dict(spec)
        data = document.get("data")
        if isinstance(data, Mapping):
            id_column = None if data.get("id") is None else str(data["id"])
            document["data"] = {name: _as_setting(name, value, scratch, id_column) for name, value in data.items()}
        yield parse_spec(apply_overrides(document, overrides))


def _as_setting(name: str, value: Any, scratch: Path, id_column: str | None) -> Any:
    """A setting of `data` as JSON, which a flow's parameters must be. Rows in memory go to a file."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return str(save_raw(value, scratch, name, id_column)) if _is_in_memory(name, value) else value


def _is_in_memory(name: str, value: Any) -> bool:
    return name in ("train", "labels", "test", "test_labels") and not isinstance(value, str | os.PathLike | None)


def as_parameter(spec: Spec) -> dict[str, Any]:
    """The spec as a flow takes it: JSON, with no default filled in."""
    return spec.model_dump(mode="json", exclude_unset=True)
