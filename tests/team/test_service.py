"""One model's life on the real stack, from an HTTP call to `gc`."""

import json
import os
import re
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from pandas.testing import assert_frame_equal

import greedy
from greedy_core.training.device import choose_device
from greedy_infra.services import open_services
from greedy_infra.tracking import Run
from greedy_stack.state import INFRA, State
from greedy_tasks.training.devices import device_name
from tests.support.stack import eventually
from tests.support.tiny import customers

pytestmark = pytest.mark.xdist_group("team")  # they share one stack, and run in order


@pytest.fixture(scope="module")
def spec(new_spec):
    return new_spec()


@pytest.fixture(scope="module")
def first(stack, spec):
    """The result of the docs' curl example, once the jobs chained to it have ended too."""
    tuning = spec | {"finetune": {"kind": "linear"}}
    for _ in range(2):
        greedy.deploy(spec, chain=["finetune", "sample"], finetune_spec=tuning, samples=5)
    example = re.search(r"```bash\n(.*?)```", (INFRA.parent / "docs" / "team.md").read_text(), re.DOTALL)[1]
    printed = subprocess.check_output(["bash", "-ec", example], env=os.environ | {"NAME": spec["name"]}, timeout=900)
    (artifact,) = json.loads(printed)
    for job in ("finetune", "sample"):
        stack.ended(eventually(lambda job=job: stack.runs_of(f"{job}/{spec['name']}"))[0]["id"])
    return artifact["data"]


def stored(uri):
    bucket = open_services().store.bucket
    return [entry for entry in bucket.entries() if bucket.uri(entry.key).startswith(uri)]


def test_an_http_call_trains_on_the_gpu_pool_and_crowns_the_model(stack, spec, first):
    assert first["model"] == first["champion"] == f"models:/{spec['name']}/1"
    assert stack.api(f"/flow_runs/{first['flow_run_id']}")["work_pool_name"] == "cpu"
    (child,) = stack.children(first["flow_run_id"])
    assert (child["work_pool_name"], child["state_type"]) == ("gpu", "COMPLETED")
    assert "epoch 3/3" in stack.log(child["id"])
    device = open_services().registry.tracker.client.get_run(first["run_id"]).data.tags["greedy.device"]
    assert f"train-layer runs on {device}" in stack.log(child["id"])
    for place in (first["layers"][0]["encoder"], first["layers"][0]["dataset"]):
        assert place.startswith("s3://")
        assert stored(place)
    assert greedy.result(first["flow_run_id"]) == first | {"state": "Completed"}


def test_each_worker_has_a_fork_server(stack):
    """Runs start without one too, so those above would pass if a new release of Prefect kept it from starting."""
    for worker in ("cpu-worker", "gpu-worker"):
        pid = stack.pids()[worker]
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        assert any(b"fork_server\0serve" in Path(f"/proc/{child}/cmdline").read_bytes() for child in children)


def test_chained_jobs_run_once_on_the_version_that_was_made(stack, spec, first):
    (tuning,), (sampling,) = (stack.runs_of(f"{job}/{spec['name']}") for job in ("finetune", "sample"))
    for run in (tuning, sampling):
        assert run["parameters"]["model"] == first["model"]
        assert [child["work_pool_name"] for child in stack.children(run["id"])] == ["gpu"]
    assert greedy.result(tuning["id"])["champion"] == f"models:/{spec['name']}/2"
    pretraining = stack.api(f"/flow_runs/{first['flow_run_id']}")
    assert tuning["parameters"]["new_data"] == pretraining["parameters"]["spec"]["data"]
    samples = greedy.result(sampling["id"])
    assert samples["rows"] == 5
    assert stored(samples["samples"])


def test_an_idempotency_key_starts_one_run(stack, spec, first):
    again = greedy.submit(spec, idempotency_key="week-52", wait=True)
    assert (again["flow_run_id"], again["created"], again["model"]) == (first["flow_run_id"], False, first["model"])
    with pytest.raises(greedy.InputError, match="another spec or other data"):
        greedy.submit(spec, ["layers.0.units=13"], idempotency_key="week-52")
    assert len(stack.runs_of(f"pretrain/{spec['name']}")) == 1


def test_deploying_again_sets_the_schedule_and_the_chain_to_what_is_given(stack, new_spec, in_s3):
    spec = in_s3(new_spec())

    def schedules_and_chains():
        schedules = stack.api(f"/deployments/name/pretrain/{spec['name']}")["schedules"]
        chains = [found for found in stack.api("/automations/filter", {}) if spec["name"] in found["name"]]
        return [entry["schedule"]["cron"] for entry in schedules], len(chains)

    def limit():
        found = stack.api(f"/deployments/name/pretrain/{spec['name']}")["global_concurrency_limit"]
        return found and found["limit"]

    for _ in range(2):
        assert not greedy.deploy(spec, cron="0 2 29 2 *", chain=["sample"])["notes"]
        assert schedules_and_chains() == (["0 2 29 2 *"], 1)
        assert limit() == 1
    assert "was removed" in greedy.deploy(spec)["notes"][0]
    assert schedules_and_chains() == ([], 0)
    assert limit() is None
    for wrong, cause in [
        ({"cron": "nightly"}, "not a cron expression"),
        ({"cron": "0 2 * * *", "timezone": "Mars"}, "not a time zone"),
        ({"chain": ["finetune"]}, "no `finetune`"),
        ({"chain": ["grow"]}, "can be chained"),
        ({"chain": ["predict"]}, "--predict DATA"),
    ]:
        with pytest.raises(greedy.InputError, match=cause):
            greedy.deploy(spec, **wrong)


def test_a_chain_follows_a_completed_state_of_any_name(stack, new_spec):
    spec = new_spec()
    pretraining = greedy.deploy(spec, chain=["sample"])["deployments"][f"pretrain/{spec['name']}"]
    state = {"type": "COMPLETED", "name": "HeldBack", "message": "models:/absent/7 is held back: it is worse."}

    def chained():
        """Prefect takes a moment to load a new automation, so each look ends another run."""
        if not (runs := stack.runs_of(f"sample/{spec['name']}")):
            ended = stack.api(f"/deployments/{pretraining}/create_flow_run", {"state": state})
            assert greedy.result(ended["id"], wait=True)["state"] == "HeldBack"
        return runs

    runs = eventually(chained, seconds=120, every=3)
    assert runs[0]["parameters"]["model"] == "models:/absent/7"
    for run in runs:
        stack.ended(run["id"])


def test_a_held_back_run_says_so_in_its_state(stack, new_spec):
    spec = new_spec() | {"finetune": {"kind": "linear"}}
    champion = greedy.submit(spec, wait=True)
    customers().replace({"yes": "no", "no": "yes"}).to_csv("swapped.csv", index=False)
    result = greedy.submit(spec, ["data.train=swapped.csv"], wait=True)

    assert (result["state"], result["champion"]) == ("HeldBack", champion["model"])
    message = stack.api(f"/flow_runs/{result['flow_run_id']}")["state"]["message"]
    assert message.startswith(f"{result['model']} is held back: the labels of 100%")


def test_a_bad_spec_over_http_gets_the_commands_message_and_no_gpu(stack, new_spec, cli):
    spec = new_spec()
    greedy.deploy(spec)
    misspelt = spec | {"layers": [{"kind": "rbm", "unit": 12}]}
    outside = spec | {"data": {"train": str(Path("train.csv").absolute())}}
    runs = [stack.start(f"pretrain/{spec['name']}", spec=wrong) for wrong in (misspelt, outside)]
    Path("misspelt.json").write_text(json.dumps(misspelt))
    here = cli("run", "misspelt.json")
    there, refused = (cli("result", run, "--wait") for run in runs)
    assert (here.code, there.code, refused.code) == (2, 2, 2)
    assert stack.ended(runs[0])["state"]["message"].endswith(here.err.removeprefix("error: ").strip())
    assert there.err.endswith(here.err)
    assert "GREEDY_ALLOWED_DATA" in refused.err
    assert not stack.children(runs[0]) + stack.children(runs[1])


def test_requests_with_no_credentials_are_refused(stack, first):
    settings, key = stack.settings, first["layers"][0]["encoder"].removeprefix("s3://")
    side = int(settings["GREEDY_S3_SIDE_PORT"])
    assert httpx.post(f"{settings['PREFECT_API_URL']}/flow_runs/filter").status_code == 401
    assert httpx.get(f"{settings['MLFLOW_TRACKING_URI']}/api/2.0/mlflow/registered-models/search").status_code == 401
    assert httpx.get(f"{settings['MLFLOW_TRACKING_URI']}/api/2.0/mlflow-artifacts/artifacts").status_code == 401
    assert httpx.get(f"{settings['AWS_ENDPOINT_URL']}/{key}").status_code == 403
    assert httpx.get(f"http://127.0.0.1:{side + 4}/buckets/{key}").status_code == 401  # SeaweedFS's filer
    assert httpx.get(f"http://127.0.0.1:{side + 2}/1,01637037d6").status_code == 401  # and its volumes


def test_no_secret_reaches_a_log_a_report_or_a_database(stack, first, tmp_path):
    assert stack.make("backup", tmp_path / "all").returncode == 0
    state = State(stack.state)
    known = state.read("clients.env") | state.read("servers.env")
    secrets = [value.rpartition(":")[2] for name, value in known.items() if not name.endswith(("USERNAME", "_ID"))]
    dumps = [subprocess.check_output(["pg_restore", "--file=-", dump]) for dump in tmp_path.glob("all/*.dump")]
    files = [path.read_bytes() for path in [*(stack.state / "logs").iterdir(), *tmp_path.glob("all/objects/*")]]
    assert any(first["flow_run_id"].encode() in dump for dump in dumps)
    assert not [secret for secret in secrets if any(secret.encode() in content for content in dumps + files)]


def test_doctor_passes_and_names_the_fix_when_it_does_not(stack, first, cli, monkeypatch):
    health = cli("doctor", "--json").json
    assert [c["name"] for c in health["checks"]] == ["store", "mlflow", "prefect", "cpu pool", "gpu pool", "heartbeats"]
    assert f"{device_name(choose_device())} on {socket.gethostname()} " in health["checks"][4]["detail"]
    names = ["AWS_SECRET_ACCESS_KEY", "MLFLOW_TRACKING_PASSWORD", "PREFECT_API_AUTH_STRING"]
    for name in names:
        monkeypatch.setenv(name, "not:this")
    outcome = cli("doctor", "--json")
    fixes = [check["fix"] for check in json.loads(outcome.out)["checks"]]
    assert outcome.code == 1
    assert [word in fix for word, fix in zip(["credentials", *names[1:]], fixes, strict=True)] == [True] * 3


def test_concurrent_promotions_leave_one_champion_and_a_true_history(stack, spec, first):
    registry, name = open_services().registry, f"{spec['name']}-copies"
    source = registry.resolve(first["model"])
    for copy in range(6):
        registry.add(name, f"copy-{copy}", Run(registry.tracker, source.run_id), source.tags)
    with ThreadPoolExecutor(6) as threads:
        changes = list(threads.map(greedy.promote, [f"{name}/{number}" for number in range(1, 7)]))
    before = {change["model"]: change["previous"] for change in changes}
    champion = registry.champion(name).uri
    for _ in range(5):
        assert greedy.rollback(name)["model"] == (champion := before[champion])
    assert before[champion] is None


@pytest.mark.slow
@pytest.mark.turn(name="cancelling")
def test_gc_spares_a_running_flow_and_cancelling_stops_its_child(stack, new_spec, start_training):
    spec = new_spec(epochs=10_000)
    run_id, child = start_training(spec)
    collected = greedy.gc()
    assert collected["running"]
    assert collected["objects"] == 0
    greedy.cancel(run_id)
    assert [stack.ended(run)["state_type"] for run in (run_id, child["id"])] == ["CANCELLED"] * 2
    eventually(lambda: not Path("/proc", child["infrastructure_pid"]).exists())
    assert spec["name"] not in open_services().registry.names()


def test_after_gc_every_version_predicts_the_same(stack, spec, first):
    rows, bucket = customers(20, start=1000), open_services().store.bucket

    def answers():
        return greedy.embed(first["model"], rows), greedy.predict(f"{spec['name']}/2", rows)

    before = answers()
    planned = eventually(lambda: (found := greedy.gc(dry_run=True))["objects"] and found)
    assert stored(first["layers"][0]["dataset"])
    assert greedy.gc()["bytes"] == planned["bytes"]
    assert not bucket.entries("datasets") + bucket.entries("checkpoints")
    assert stored(first["layers"][0]["encoder"])
    assert stored(stack.api(f"/deployments/name/pretrain/{spec['name']}")["parameters"]["spec"]["data"]["train"])
    for then, now in zip(before, answers(), strict=True):
        assert_frame_equal(then, now, check_exact=True)
    assert greedy.plan(spec)["layers"][0]["reused"]
