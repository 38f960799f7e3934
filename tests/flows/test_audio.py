"""docs/audio.md, run as written."""

import base64
from pathlib import Path

import mlflow.pyfunc
import pandas as pd

import greedy
from tests.support.guides import follow


def test_the_guide_goes_from_a_folder_of_clips_to_a_served_model(services, cli):
    follow("audio.md", cli)
    predictions = pd.read_csv("predictions.csv")
    assert predictions["prediction"].tolist() == [Path(file).parent.name for file in predictions["file"]]

    chosen = greedy.to_label("whistles", "whistles", 3, "next.csv")
    page = Path("next.html").read_text(encoding="utf-8")
    assert page.count("data:audio/") == 3
    assert base64.b64encode(Path("whistles", chosen["file"][0]).read_bytes()).decode() in page

    packed = next(Path(services).rglob("MLmodel")).parent
    requirements = (packed / "requirements.txt").read_text(encoding="utf-8")
    assert "\nav==" in requirements and "\nsoundfile==" in requirements
    clips = [base64.b64encode(Path("new", file).read_bytes()).decode() for file in predictions["file"]]
    served = mlflow.pyfunc.load_model(str(packed)).predict(pd.DataFrame({"clip": clips}))
    pd.testing.assert_frame_equal(served, predictions.drop(columns="file"), atol=1e-5, check_dtype=False)


def test_the_guide_goes_from_timed_labels_to_a_prediction_for_each_frame(services, cli):
    follow("audio.md", cli, "## Timed labels")
    frames = pd.read_csv("frames.csv")
    assert frames["file"].tolist() == ["10.wav"] * 80 + ["11.wav"] * 80
    wrong = frames["prediction"] != pd.read_csv("new-notes.csv")["label"].repeat(20).to_numpy()
    assert greedy.evaluate("tunes", "new-tunes", "new-notes.csv")["metrics"]["error"] == wrong.mean() < 0.1
    assert greedy.evaluate("tunes", "tunes", "notes.csv")["trained_on"] == 240
    assert list(greedy.to_label("tunes", "new-tunes", 3)) == ["row", "file", "start", "end", "suggested", "label"]

    clips = [base64.b64encode(Path("new-tunes", file).read_bytes()).decode() for file in ("10.wav", "11.wav")]
    packed = next(Path(services).rglob("MLmodel")).parent
    served = mlflow.pyfunc.load_model(str(packed)).predict(pd.DataFrame({"clip": clips}))
    pd.testing.assert_frame_equal(served.iloc[:, 1:], frames.iloc[:, 1:], atol=1e-5, check_dtype=False)

    report = max(Path(services).rglob("*.html"), key=lambda path: path.stat().st_size).read_text(encoding="utf-8")
    assert "The prediction for each frame" in report
    assert "Time runs across, and the channels up" in report
