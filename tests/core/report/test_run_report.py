import io
import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import load_digits

from greedy_core.datasets.prepare import prepare
from greedy_core.drawing.images import image_grid
from greedy_core.evaluation import metrics
from greedy_core.finetune import fine_tune
from greedy_core.model import Model
from greedy_core.readers.write import save_raw
from greedy_core.report import layer_pictures, run_report
from greedy_core.spec import parse_spec
from greedy_core.stack import pretrain, resolve
from greedy_core.training.session import Session
from tests.support.tiny import customers

RANDOM = np.random.default_rng(0)
ALWAYS = {"Training curves", "Reconstructions", "A map of the codes", "Settings"}


@pytest.fixture
def report(tmp_path):
    """Trains a tiny model, and gives its page and its test metrics."""

    def report(rows, labels=None, *, kind="rbm", units=(6, 4), finetune="backprop", layer=None, **data):
        data["train"] = str(save_raw(rows, tmp_path, "train"))
        if labels is not None:
            data["labels"] = str(save_raw(labels, tmp_path, "labels"))
        layers = [{"kind": kind, "units": count, "epochs": 2, **(layer or {})} for count in units]
        tuner = finetune and {"kind": finetune, "epochs": 2}
        spec = parse_spec({"name": "tiny", "data": data, "layers": layers, "finetune": tuner})
        prepared, session, tuned = prepare(spec.data, tmp_path / "prepared", seed=0), Session(), None
        settings = resolve(spec.layers, spec.finetune, prepared.train.layout, prepared.train.rows)
        stack = pretrain(settings, prepared.train, seed=0, labels=prepared.labels, session=session)
        if spec.finetune:
            tuned = fine_tune(spec.finetune, stack, prepared.train, prepared.labels, seed=0, session=session)
        model = Model(prepared.preprocessor, stack, tuned, prepared.target)
        histories = {epoch.stage: [e for e in session.history if e.stage == epoch.stage] for epoch in session.history}
        scores = metrics.test_metrics(model, prepared)
        (picture,) = layer_pictures(stack, prepared).values()
        assert Image.open(io.BytesIO(picture)).format == "PNG"
        return run_report(spec, model, prepared, histories, scores, prepared.notes), scores

    return report


def headings(page):
    return set(re.findall("<h2>(.*)</h2>", page))


def test_a_classifier_of_images_gets_every_section_in_one_file(report):
    digits = load_digits()
    page, scores = report(digits.data[:400] / 16, digits.target[:400], test_fraction=0.3)
    assert headings(page) >= ALWAYS | {"First-layer filters", "What the units respond to", "Samples by class"}
    assert headings(page) >= {"Likelihood by depth", "Confusion matrix"}
    assert f"{scores['test_balanced_accuracy']:.2%}" in page
    assert all(source.startswith("data:image/png") for source in re.findall('(?:src|href)="(.*?)"', page))

    matrix = page.partition("Confusion matrix")[2].partition("</table>")[0]
    counts = np.array(re.findall(r"<td[^>]*>(\d+)</td>", matrix), int).reshape(10, 10)
    assert 1 - counts.trace() / counts.sum() == pytest.approx(scores["test_error"])


def test_tempered_layers_show_their_swap_rates_and_a_dbn_its_likelihood(report):
    page, _ = report(RANDOM.integers(0, 2, (60, 8)).astype(float), finetune=None, layer={"temperatures": 3})
    assert page.count("lowest swap rate") == 2
    assert page.count("effective draws a row") == 1


def test_a_table_is_shown_in_its_own_columns_and_its_text_stays_text(report):
    table = customers(200).rename(columns={"visits": r"$\nosuch{$ 価格", "spend": "<b>spend</b>"})
    table["plan"] = table["plan"].replace("basic", "{{ 7 * 7 }}<script>")
    table["churned"] = table["churned"].replace("yes", '"><i>yes')
    page, _ = report(table, target="churned", id="id")
    assert not re.search("<b>|<script>|<i>yes", page)
    assert all(text in page for text in ["&lt;b&gt;spend", "{{ 7 * 7 }}&lt;script&gt;", "&lt;i&gt;yes", "価格"])
    first_input = re.search(r"input</th>\s*<td>([\d.]+)", page).group(1)
    assert np.abs(table["<b>spend</b>"] - float(first_input)).min() < 0.01


@pytest.mark.parametrize(
    ("rows", "labels", "options", "expected"),
    [
        (RANDOM.random((5, 1)), np.arange(5) % 2, {"units": [1]}, "Samples by class"),
        (RANDOM.random((1, 3)), None, {"finetune": None}, "Samples"),
        (np.zeros((300, 64)), None, {"finetune": "autoencoder", "kind": "autoencoder"}, "First-layer filters"),
        (
            RANDOM.random((900, 4)),
            np.arange(900) % 300,
            {"task": "classification", "test_fraction": 0.3},
            "Confusion matrix",
        ),
        (RANDOM.normal(size=(60, 5)), RANDOM.normal(size=60), {"kind": "sparse_coding"}, "Dictionary atoms"),
        (RANDOM.normal(size=(60, 5, 7, 3)), np.arange(60) % 2, {"finetune": "dbm"}, "Samples by class"),
        (
            pd.DataFrame({"a": list("xy") * 20}),
            np.arange(40) / 7,
            {"finetune": "up_down", "units": [3, 2]},
            "Samples",
        ),
    ],
    ids=["five rows, one unit", "one row", "constant", "300 classes", "regression", "colour images", "one column"],
)
def test_odd_shapes(report, rows, labels, options, expected):
    page, _ = report(rows, labels, **options)
    assert headings(page) >= ALWAYS | {expected}
    assert not re.search(r"\bnan\b", re.sub('src=".*?"', "", page))


def test_a_grid_puts_each_image_in_its_place():
    images = np.arange(5, dtype=np.uint8)[:, None, None] * np.full((5, 2, 3), 50, np.uint8)
    sheet = np.array(Image.open(io.BytesIO(image_grid(images, columns=3, width=1))))
    assert sheet[::4, ::5].tolist() == [[0, 50, 100], [150, 200, 255]]
