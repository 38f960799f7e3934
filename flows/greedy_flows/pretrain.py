"""Algorithm 15.1, from a spec to a registered version."""

from typing import Any

from prefect import flow

from greedy_core.spec import parse_spec
from greedy_tasks.cache import job_for
from greedy_tasks.data import prepare_data
from greedy_tasks.plan import remember

from .results import publish
from .steps import build_stack, build_tuning, conclude, describe, tracked


@flow(name="pretrain", persist_result=False)
def pretrain(spec: dict[str, Any]) -> dict[str, Any]:
    """Train each layer on the output of those below it, fine-tune if the spec says so, and register the model."""
    parsed = parse_spec(spec)
    data = prepare_data(parsed)
    with tracked(parsed.name, "pretrain") as run:
        shown = describe(parsed, data, run)
        stack, tuning = build_stack(parsed, data, run), None
        if parsed.finetune:
            encoders = tuple(layer.digest for layer in stack)
            tuning = build_tuning(job_for(parsed.finetune, data, encoders, parsed.seed), run)
        remember(parsed.name, [layer.record for layer in stack], tuning.record if tuning else None)
        return publish(conclude(shown, data, stack, tuning, run))
