"""Whether pretraining helps."""

from collections.abc import Sequence
from typing import Any, Literal, NotRequired, TypedDict, cast

from greedy_flows.runtime import prefect_api
from greedy_infra.services import open_services
from greedy_tasks.scoring.compare import request_for

from .training import SpecLike, as_parameter, opened


class MethodResult(TypedDict):
    error: float  # a fraction, or the RMSE in the target's units
    interval: list[float]
    difference: float  # this error less the pretrained network's
    difference_interval: list[float]
    balanced_accuracy: NotRequired[float]


class CompareResult(TypedDict):
    verdict: Literal["helps", "hurts", "inconclusive"]
    best: str
    summary: list[str]
    report: str
    metric: Literal["error", "rmse"]
    methods: dict[str, MethodResult]
    repeats: int
    labels: int
    scored_rows: int
    cross_validated: bool
    notes: list[str]
    layers: list[dict[str, Any]]
    run_id: str
    flow_run_id: str


def compare(spec: SpecLike, overrides: Sequence[str] = (), *, repeats: int = 5) -> CompareResult:
    """Set the pretrained network beside the same one from scratch, joint pretraining and the usual baselines."""
    services = open_services()
    with opened(services, spec, overrides) as parsed:
        request_for(services.store, parsed, repeats)
        with prefect_api(services):
            from greedy_flows.compare import compare

            return cast(CompareResult, compare(as_parameter(parsed), repeats))
