import io
import json
import logging
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import greedy
from greedy_cli.progress import showing_progress
from greedy_core.training.session import Epoch
from tests.support.tiny import customers, image_spec, table_spec


def imported_by(*commands):
    script = f"""
import contextlib, sys
from greedy_cli.main import main
for command in {commands!r}:
    try:
        main(command.split())
    except SystemExit as stop:
        assert not stop.code, command
print(*sys.modules)"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return set(done.stdout.splitlines()[-1].split())


def test_help_imports_nothing_heavy():
    assert not imported_by("--help", "run --help") & {"torch", "numpy", "pandas", "prefect", "mlflow", "boto3"}


def test_a_table_from_init_to_predictions(services, cli):
    customers().to_csv("train.csv", index=False)
    Path("made.yaml").write_text(cli("init", "train.csv", "--target", "churned").out)
    assert "layer 1: train, as it is new" in cli("plan", "made.yaml").out
    outcome = cli("run", table_spec())
    assert "layer 2: epoch 3/3" in outcome.err
    assert "models:/churn/1" in outcome.out

    new = customers(200, start=1000)
    new.to_csv("new.csv", index=False)
    commands = ["predict churn new.csv -o p.csv", "embed churn/1 new.csv -o e.npy --layer 1", "plan spec.yaml"]
    imported = imported_by(*commands, "score churn@champion new.csv -o s.parquet", "models")
    assert not imported & {"prefect", "mlflow", "sklearn", "scipy", "matplotlib", "boto3"}
    predictions = pd.read_csv("p.csv", dtype={"id": str})
    assert (list(predictions), list(predictions.id)) == (["id", "prediction", "p_no", "p_yes"], list(new.id))
    assert np.load("e.npy").shape == (200, 12)
    assert list(pd.read_parquet("s.parquet")) == ["id", "anomaly", "p_value", "alarm"]
    error = (predictions.prediction.to_numpy() != new.churned.to_numpy()).mean()
    assert cli("evaluate", "churn", "new.csv", "--json").json["metrics"]["error"] == pytest.approx(error)
    assert error < 0.25
    assert [found["column"] for found in greedy.evaluate("churn", new.assign(visits=new.visits * 2))["drift"]] == [
        "visits"
    ]

    Path("given.csv").write_text("plan\npro\n")
    assert cli("sample", "churn", "-n", 7, "-o", "rows.csv", "--given", "given.csv", "--steps", 20).code == 0
    rows = pd.read_csv("rows.csv")
    assert (list(rows), list(rows.plan)) == (["spend", "visits", "plan"], ["pro"] * 7)

    for command, cause in [
        ("predict churn new.csv -o new.csv", "would be overwritten"),
        ("predict churn missing.csv -o p.csv", "no such file"),
        ("predict churn given.csv -o p.csv", 'no column "spend"'),
        ("embed churn new.csv -o e.npy --layer 3", "no layer 3"),
        ("sample churn -o rows.png", "can't be written"),
        ("sample churn -o rows.csv --label maybe", "not one of the model's classes"),
        ("sample churn -o rows.csv -n 0", "Ask for 1 to"),
        ("finetune churn spec.yaml --set finetune=null", "no `finetune`"),
        ("rollback churn/1", "a name alone"),
    ]:
        refusal = cli(*command.split())
        assert (refusal.code, cause in refusal.err) == (2, True), refusal.err
    assert len(pd.read_csv("p.csv")) == len(pd.read_csv("new.csv")) == 200


def test_images_from_arrays_in_memory_to_samples(services, cli):
    image_spec()
    images, labels = np.load("images.npy"), np.load("labels.npy")
    layers = [{"kind": "rbm", "units": 14, "epochs": 30, "batch_size": 10}]
    data = {"train": images, "labels": labels}
    greedy.run({"name": "digits", "data": data, "layers": layers, "finetune": {"kind": "linear"}})

    drawn = cli("sample", "digits", "-n", 6, "-o", "s.npy", "--label", 0, "--steps", 20, "--json").json
    assert np.load("s.npy").shape == (6, 8, 8)
    assert list(greedy.predict("digits", np.load("s.npy")).prediction) == [0] * 6
    np.testing.assert_array_equal(np.load(drawn["samples"]), np.load("s.npy"))
    hurried = cli("sample", "digits", "-n", 1000, "-o", "s.png", "--steps", 1, "--json")
    assert "had not settled" in hurried.json["notes"][0]
    assert f"warning: {hurried.json['notes'][0]}" in hurried.err
    with Image.open("s.png") as picture:
        assert picture.format == "PNG"

    np.save("few.npy", images[:20])
    found = cli("evaluate", "digits", "few.npy", "--likelihood", "--json").json["metrics"]["log_likelihood"]
    assert found["forward"] == pytest.approx(found["exact"], abs=0.5)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("run spec.yaml --set layers.0.unist=3", 'Did you mean "units"'),
        ("run other.yaml", "other.yaml"),
        ("run spec.yaml --set data.train=imgaes.npy", 'Did you mean "images.npy"'),
        ("run spec.yaml --set data.train=cut.npy", "cut.npy"),
        ("run spec.yaml --set data.labels=short.npy", "299"),
        ("run spec.yaml --set data.labels=null --set finetune.kind=backprop", "needs labels"),
        ("run spec.yaml --set layers.0.kind=autoencoder --set finetune.kind=dbm", "dbm"),
        ("sweep spec.yaml --grid layers.0.units=4,-1", "layers.0.units"),
        ("sweep spec.yaml --grid layers.0.units", "KEY=A,B"),
        ("finetune digits spec.yaml", "No model is named"),
        ("sample digits -o s.png", "No model is named"),
    ],
)
def test_bad_input_gets_one_message_before_any_server_starts(home, cli, arguments, cause):
    image_spec()
    Path("cut.npy").write_bytes(Path("images.npy").read_bytes()[:5000])
    np.save("short.npy", np.load("labels.npy")[:299])

    outcome = cli(*arguments.split(), "--json")

    assert outcome.code == 2
    assert outcome.err == f"error: {json.loads(outcome.out)['error']}\n"
    assert cause in outcome.err
    assert not (home / "prefect").exists()


def test_a_terminal_gets_bars_with_the_time_left(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", screen := Terminal())
    monkeypatch.setenv("TERM", "xterm")
    with showing_progress():
        epoch = Epoch(stage="layer 1", epoch=2, epochs=10, seconds=15, metrics={"loss": 3})
        logging.getLogger("greedy").info("a line", extra={"epoch": epoch})
        logging.getLogger("greedy").warning("column [red]")
    assert "0:02:00 left" in screen.getvalue()
    assert "warning: column [red]" in screen.getvalue()


def test_a_log_gets_each_stages_first_and_last_epoch_and_one_now_and_then(capsys):
    logger = logging.getLogger("greedy")
    with showing_progress():
        for stage, last, seconds_each in [("layer 1", 100, 0), ("fine-tune", 57, 0), ("refit", 100, 0.75)]:
            for epoch in range(1, last + 1):
                line = {"msg": f"{stage}: epoch {epoch}/100", "levelno": logging.INFO, "created": epoch * seconds_each}
                logger.handle(logging.makeLogRecord(line))
    shown = {"layer 1": [1, 100], "fine-tune": [1, 57], "refit": [1, 41, 81, 100]}
    expected = [f"{stage}: epoch {epoch}/100" for stage, epochs in shown.items() for epoch in epochs]
    assert capsys.readouterr().err.splitlines() == expected
