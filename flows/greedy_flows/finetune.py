"""Another fine-tuning of a registered stack."""

from typing import Any

from prefect import flow

from greedy_core.spec import parse_spec
from greedy_infra.registry import open_registry
from greedy_tasks.cache import adopt, job_for, tuning_data
from greedy_tasks.registered import load_model

from .results import publish
from .steps import Built, build_tuning, conclude, describe, tracked


@flow(name="finetune", persist_result=False)
def finetune(model: str, spec: dict[str, Any]) -> dict[str, Any]:
    """Fine-tune the model's pretrained layers on the spec's labels, as a new version. The spec's layers are unused."""
    parsed = parse_spec(spec)
    version = open_registry().resolve(model)
    base = load_model(version)
    data = tuning_data(parsed, base)
    with tracked(parsed.name, "finetune") as run:
        parsed = parsed.model_copy(update={"layers": tuple(layer.settings for layer in base.stack.layers)})
        shown = describe(parsed, data, run)
        stack = [Built(adopt(layer), reused=True) for layer in base.stack.layers]
        assert parsed.finetune is not None
        tuning = build_tuning(job_for(parsed.finetune, data, tuple(layer.digest for layer in stack), parsed.seed), run)
        return publish(conclude(shown, data, stack, tuning, run, base=version.uri))
