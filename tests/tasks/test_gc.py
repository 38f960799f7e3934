import subprocess
import sys
import threading
from pathlib import Path

import greedy
from greedy_infra.presence import holding_off_runs, using
from greedy_infra.services import open_services
from greedy_tasks.versions.evidence import has_evidence
from tests.support.tiny import image_spec


def test_gc_keeps_what_a_version_needs_and_the_rest_is_rebuilt(services, cli):
    spec, store = image_spec(layers=1), open_services().store
    first = greedy.run(spec)
    (layer,), stray = first["layers"], Path(store.uri(store.put(b"no version names this")))
    assert greedy.gc(older_than=1)["objects"] == 0
    planned = cli("gc", "--dry-run", "--json").json
    assert stray.exists()

    assert cli("gc", "--json").json == planned | {"dry_run": False}
    assert [Path(place).exists() for place in (layer["encoder"], first["report"])] == [True, True]
    assert [Path(place).exists() for place in (layer["dataset"], stray)] == [False, False]
    assert has_evidence(store, open_services().registry.resolve(first["model"]))
    again = greedy.run(spec)
    assert (again["model"], again["layers"]) == (first["model"], [layer | {"reused": True}])
    assert Path(layer["dataset"]).exists()


def test_weights_stay_in_a_shared_store_whose_registry_is_unknown(home, s3):
    blob = open_services().store.put(b"perhaps a colleague's layer")
    assert "MLFLOW_TRACKING_URI" in greedy.gc()["notes"][0]
    assert open_services().store.has(blob)


def test_a_live_run_holds_off_gc_and_a_killed_one_does_not(home):
    store = open_services().store
    blob = store.put(b"not yet in a manifest")
    run = """
from greedy_infra import presence, services
with presence.using(services.open_services().store.bucket):
    input("in\\n")
"""
    with subprocess.Popen([sys.executable, "-c", run], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        assert greedy.gc()["running"] == 1
        assert store.has(blob)
        process.kill()
    assert greedy.gc()["running"] == 0
    assert not store.has(blob)


def test_a_run_waits_for_a_gc_that_has_begun(home):
    bucket, entered = open_services().store.bucket, threading.Event()

    def run():
        with using(bucket):
            entered.set()

    thread = threading.Thread(target=run)
    with holding_off_runs(bucket):
        thread.start()
        assert not entered.wait(0.5)
    thread.join()
    assert entered.is_set()
