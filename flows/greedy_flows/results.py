"""From a flow run's id to its result. It is kept as a Prefect artifact, so a plain HTTP caller can read it too."""

from typing import Any
from uuid import UUID

from prefect import get_client
from prefect.client.schemas.actions import ArtifactCreate
from prefect.client.schemas.filters import ArtifactFilter
from prefect.runtime import flow_run

KEY = "result"


def publish(result: dict[str, Any]) -> dict[str, Any]:
    """Record the result of the flow run that is under way, and return it with the run's id."""
    result = {**result, "flow_run_id": flow_run.id}
    with get_client(sync_client=True) as client:
        client.create_artifact(ArtifactCreate(key=KEY, type="result", data=result, flow_run_id=flow_run.id))
    return result


def result_of(flow_run_id: str | UUID) -> dict[str, Any] | None:
    """None until the run has finished."""
    wanted = ArtifactFilter.model_validate({"key": {"any_": [KEY]}, "flow_run_id": {"any_": [flow_run_id]}})
    with get_client(sync_client=True) as client:
        found = [artifact.data for artifact in client.read_artifacts(artifact_filter=wanted)]
    return next((data for data in found if isinstance(data, dict)), None)
