"""A round trip through a real Label Studio, which this script starts: tasks go in, and their export trains a model.

python -m venv studio && studio/bin/pip install label-studio
python examples/label_studio.py studio/bin/label-studio

The script plays the person who labels. It works in a temporary folder, with a GREEDY_HOME of its own.
"""

import json
import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
from sklearn.datasets import load_digits

import greedy

QUIET = {"COLLECT_ANALYTICS": "false", "LATEST_VERSION_CHECK": "false", "SENTRY_DSN": "", "FRONTEND_SENTRY_DSN": ""}


@contextmanager
def label_studio(program: Path) -> Iterator[httpx.Client]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    token = secrets.token_hex(20)
    command = [
        program,
        "start",
        "--no-browser",
        "--internal-host",
        "127.0.0.1",
        "--port",
        str(port),
        "--data-dir",
        "studio",
    ]
    command += ["--username", "team@example.com", "--password", secrets.token_hex(8), "--user-token", token]
    with subprocess.Popen(
        [*command, "--enable-legacy-api-token"],
        env=os.environ | QUIET,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as server:
        try:
            headers = {"Authorization": f"Token {token}"}
            with httpx.Client(
                base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=60, trust_env=False
            ) as client:
                while server.poll() is None:
                    with suppress(httpx.TransportError):
                        client.get("/health")
                        break
                    time.sleep(1)
                yield client
        finally:
            server.terminate()


def label_in(client: httpx.Client, truth: np.ndarray, export_type: str, export: Path) -> None:
    """Import next.json, label each task, and save the export."""
    setup = {"title": export.name, "label_config": Path("next.xml").read_text(encoding="utf-8")}
    project = client.post("/api/projects", json=setup).raise_for_status().json()["id"]
    tasks = json.loads(Path("next.json").read_bytes())
    imported = client.post(f"/api/projects/{project}/import", json=tasks).raise_for_status().json()
    print(f"Label Studio took {imported['task_count']} tasks and {imported['prediction_count']} suggestions.")
    for task in client.get("/api/tasks", params={"project": project}).raise_for_status().json()["tasks"]:
        digit = str(truth[int(json.loads(task["data"]["greedy_row"])["row"])])
        if f'<Choice value="{digit}"' in setup["label_config"]:
            answer = {"from_name": "label", "type": "choices", "value": {"choices": [digit]}}
        else:
            answer = {"from_name": "new_label", "type": "textarea", "value": {"text": [digit]}}
        annotation = {"result": [answer | {"to_name": "shown"}]}
        client.post(f"/api/tasks/{task['id']}/annotations", json=annotation).raise_for_status()
    exported = client.get(f"/api/projects/{project}/export", params={"exportType": export_type}).raise_for_status()
    export.write_bytes(exported.content)


def main(program: Path) -> None:
    digits = load_digits()
    pixels = (digits.images * 15).astype(np.uint8)
    with TemporaryDirectory() as folder, chdir(folder), label_studio(program) as client:
        os.environ |= {"GREEDY_HOME": str(Path("home").absolute()), "GREEDY_SERVER_IDLE_SECONDS": "0"}
        np.save("digits.npy", pixels[:1000])
        Path("labels").mkdir()
        data = {"train": "digits.npy", "labels": "labels", "test_fraction": 0}
        spec = {"name": "digits", "data": data, "layers": [], "finetune": {"kind": "linear"}}
        greedy.run(spec)
        for export_type, name in (("JSON", "1.json"), ("CSV", "2.csv"), ("JSON_MIN", "3.json")):
            greedy.to_label("digits", "digits.npy", 30, "next.json")
            label_in(client, digits.target, export_type, Path("labels", name))
            model = greedy.run(spec)["model"]
            error = greedy.evaluate(model, pixels[1000:], digits.target[1000:])["metrics"]["error"]
            labelled = greedy.plan(spec)["data"]["labelled"]
            print(f"With its {export_type} export, {labelled} labels give an error of {error:.1%}.")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
