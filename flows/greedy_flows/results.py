"""How a flow run ended: its result or its error. Each is a Prefect artifact, which an HTTP caller can read too."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from uuid import UUID

from prefect import get_client
from prefect.client.schemas.actions import ArtifactCreate
from prefect.client.schemas.filters import ArtifactFilter
from prefect.runtime import flow_run

from greedy_core.errors import Diverged, InputError
from greedy_infra.retry import ServiceError
from greedy_infra.store import Damaged

from .team.server import Json, Server

RESULT = "result"
FAILURE = "failure"
# The errors that pass from the process that raised one to the process that waits. The more particular come first.
_OUR_ERRORS = {kind.__name__: kind for kind in (Diverged, InputError, Damaged, ServiceError)}


def publish(result: Json) -> Json:
    """Record the result of the flow run that is under way, and return it with the run's id."""
    result = {**result, "flow_run_id": flow_run.id}
    _attach(RESULT, result)
    return result


def result_of(flow_run_id: str | UUID) -> Json | None:
    """The run's result, which is None until it has finished."""
    return _attached(RESULT, flow_run_id)


@contextmanager
def publishing_failure() -> Iterator[None]:
    """Record an error of ours that ends the block, so that `error_of` can raise it again in another process."""
    try:
        yield
    except tuple(_OUR_ERRORS.values()) as error:
        name = next(name for name, kind in _OUR_ERRORS.items() if isinstance(error, kind))
        with suppress(Exception):  # the first error is the one to report
            _attach(FAILURE, {"kind": name, "message": str(error)})
        raise


def error_of(server: Server, run: Json) -> Exception:
    """What a run that didn't complete would have raised, had it run in this process."""
    failure = server.call(lambda: _attached(FAILURE, run["id"]))
    if failure and run["state_type"] == "FAILED":
        return _OUR_ERRORS[failure["kind"]](failure["message"])
    return ServiceError(
        f"Flow run {run['id']} ended as {run['state']['name']}. {run['state']['message'] or ''}\n"
        "Its log is in Prefect. Submitting it again resumes from what it had stored."
    )


def _attach(key: str, content: Json) -> None:
    with get_client(sync_client=True) as client:
        client.create_artifact(ArtifactCreate(key=key, type="result", data=content, flow_run_id=flow_run.id))


def _attached(key: str, flow_run_id: str | UUID) -> Json | None:
    wanted = ArtifactFilter.model_validate({"key": {"any_": [key]}, "flow_run_id": {"any_": [flow_run_id]}})
    with get_client(sync_client=True) as client:
        artifacts = client.read_artifacts(artifact_filter=wanted)
    return next((artifact.data for artifact in artifacts if isinstance(artifact.data, dict)), None)
