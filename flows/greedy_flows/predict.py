"""A registered model's answers for a data set of any size."""

from greedy_core.errors import InputError
from greedy_infra.fetch import redacted
from greedy_infra.services import Services
from greedy_tasks.stored.records import Json
from greedy_tasks.using.batch import output_file, predict_all
from greedy_tasks.versions.registered import load_model

from .dispatch import Gpu, ThisProcess
from .results import publish
from .steps import tracked


def predict_on(services: Services, gpu: Gpu, model: str, data: str | None, output: str | None) -> Json:
    """Only a model with heavy layers is sent to the GPU, where it would keep training waiting."""
    if not (data and output):
        raise InputError("Give this run `data` and `output`, or deploy with --predict DATA --to OUTPUT.")
    file = output_file(data, output)
    version = services.registry.resolve(model)  # once, since the champion may change while it runs
    place = gpu if load_model(services, version).stack.is_heavy else ThisProcess(services)
    with tracked(services, place, version.name, "predict") as run:
        run.record(params={"model": version.uri, "data": redacted(data), "output": file})
        rows = place.run(predict_all, model=version.uri, data=data, output=file)
        run.record(metrics={"rows": rows})
        return publish({"model": version.uri, "rows": rows, "output": file, "run_id": run.id})
