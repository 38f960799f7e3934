"""The Kubernetes job, built by prefect-kubernetes from our template and then run here. No cluster is needed."""

import asyncio
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from prefect import get_client
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.settings import temporary_settings

from greedy_core.spec import load_spec
from greedy_flows.team.pools import JOB_DEPLOYMENT, prepare_pools
from greedy_flows.team.server import team_server
from greedy_infra.services import open_services
from greedy_stack.state import INFRA
from greedy_tasks.stored.data import prepare_data
from greedy_tasks.stored.jobs import finished
from greedy_tasks.stored.records import Job, LayerRecord
from greedy_tasks.training.resolve import resolved_layers
from tests.support.permissions import UNPRIVILEGED, read_only
from tests.support.tiny import table_spec

TEMPLATE = json.loads((INFRA / "kubernetes-pool.json").read_text())
DOCKERFILE = (INFRA / "Dockerfile").read_text()
IN_THE_SECRET = ("GREEDY_STORE", "PREFECT_API_URL", "PREFECT_API_AUTH_STRING", "AWS_")


@pytest.fixture
def pod_for(services, prefect_server):
    """Makes a run on a Kubernetes pool, and returns its id and the pod that a worker would ask for."""
    from prefect_kubernetes.worker import KubernetesWorkerJobConfiguration

    async def build(parameters):
        async with get_client() as client:
            pool = await client.read_work_pool("gpu")
            deployment = await client.read_deployment_by_name(str(JOB_DEPLOYMENT))
            run = await client.create_flow_run_from_deployment(deployment.id, parameters=parameters)
            # A worker's own address for Prefect, such as a forwarded port, means nothing inside a pod.
            with temporary_settings({"api.url": "http://127.0.0.1:1/api"}):
                configuration = await KubernetesWorkerJobConfiguration.resolve_for_flow_run(
                    run, client=client, work_pool=pool, worker_name="worker"
                )
        return run.id, configuration.job_manifest["spec"]["template"]["spec"]

    with team_server(open_services().settings) as server:
        server.client.create_work_pool(WorkPoolCreate(name="gpu", type="kubernetes", base_job_template=TEMPLATE))
        prepare_pools(server)
        yield lambda parameters: asyncio.run(build(parameters))
        server.send("DELETE", "/work_pools/gpu")  # other tests share this server


def test_the_job_asks_for_a_gpu_and_takes_no_address_or_password_from_the_worker(pod_for, prefect_server):
    _, pod = pod_for({})
    (container,) = pod["containers"]
    environment = {item["name"]: item["value"] for item in container["env"]}

    assert container["resources"]["limits"]["nvidia.com/gpu"] == 1
    assert environment["GREEDY_DEVICE"] == "cuda"  # and so it can't fall back to the CPU
    assert "PREFECT_API_URL" not in environment
    assert prefect_server.password not in json.dumps(pod)
    assert environment["PREFECT_FLOWS_HEARTBEAT_FREQUENCY"] == "30"
    assert container["envFrom"] == [{"secretRef": {"name": "greedy"}}]  # all of it, and so HF_TOKEN too
    assert "PREFECT__FLOW_RUN_ID" in environment  # by which the list of allowed data knows that it is on a worker
    (volume,) = container["volumeMounts"]
    for name in ("GREEDY_HOME", "PREFECT_HOME", "HOME"):
        assert Path(environment[name]).is_relative_to(volume["mountPath"])
    assert re.search(r"^USER [1-9]\d*$", DOCKERFILE, re.MULTILINE)  # runAsNonRoot can't check a name


@pytest.mark.slow
@pytest.mark.turn(name="services")
def test_the_jobs_command_trains_a_layer_without_writing_to_the_image(pod_for, s3, tmp_path):
    store = open_services().store
    spec = load_spec(Path(table_spec()), [])
    data = prepare_data(store, spec)
    layer = resolved_layers(store, spec, data)[0]
    settings = layer.model_dump(mode="json")
    job = Job(data=data, below=(), settings=settings, seed=0, version=layer.version, uses_labels=False)
    run_id, pod = pod_for(
        {"task": "greedy_tasks.training.train:train_layer", "arguments": {"job": job.model_dump(mode="json")}}
    )
    (container,) = pod["containers"]

    # The container's files: a read-only image, with the pod's volume mounted in it.
    image = tmp_path / "image"
    (image / "app").mkdir(parents=True)
    volume = tmp_path / "volume"
    volume.mkdir()
    (image / container["volumeMounts"][0]["mountPath"].lstrip("/")).symlink_to(volume)

    def in_image(value):
        return f"{image}{value}" if value.startswith("/") else value

    # As in Kubernetes, the job's own variables win over the Secret's.
    secret = {name: value for name, value in os.environ.items() if name.startswith(IN_THE_SECRET)}
    own = {item["name"]: in_image(item["value"]) for item in container["env"]}
    this_machine = {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
        "OMP_NUM_THREADS": "1",
        "GREEDY_DEVICE": "cpu",
    }
    with read_only(image):
        command = [*UNPRIVILEGED, *container["args"]]
        folder = in_image(container.get("workingDir", "/app"))
        ended = subprocess.run(command, cwd=folder, env=secret | own | this_machine, capture_output=True, text=True)

    assert ended.returncode == 0, ended.stderr
    with get_client(sync_client=True) as client:
        assert client.read_flow_run(run_id).state.is_completed()
    assert finished(store, LayerRecord, job)
