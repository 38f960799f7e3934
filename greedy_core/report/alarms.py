"""The sections of a model that raises alarms: its scores, its worst rows, and the faults that it planted."""

from collections.abc import Mapping

import numpy as np

from ..anomaly.detector import Detector
from ..datasets.prepared import Prepared
from ..drawing import charts
from ..drawing.images import at_size, with_heat
from ..drawing.parts import Part, Picture, Section, Table, number
from ..modalities import modality_of

WORST_ROWS = 8
MAP_SIDE = 360  # pixels
HEADLINE = {
    "false_alarms": "False alarms, as set",
    "test_false_alarms": "False alarms on test rows",
    "test_recall": "Bad test rows caught",
    "cv_recall": "Bad training rows caught",
    "planted_recall": "Planted faults caught",
}


def alarm_figures(metrics: Mapping[str, float]) -> dict[str, str]:
    figures = {title: f"{metrics[name]:.1%}" for name, title in HEADLINE.items() if name in metrics}
    auc = metrics.get("test_auc", metrics.get("cv_auc"))
    return figures if auc is None else {"AUC": f"{auc:.3f}"} | figures


def alarm_sections(detector: Detector, prepared: Prepared) -> list[Section]:
    return [_spread(detector), _worst(detector, prepared), *([_planted(detector)] if detector.planted else [])]


def _spread(detector: Detector) -> Section:
    checks = detector.checks
    threshold = detector.alarms.threshold()
    groups = {"training rows": checks.scores.numpy()}
    if len(checks.bad_scores):
        groups["labelled bad"] = checks.bad_scores.numpy()
    chart = charts.histograms(list(groups.values()), "anomaly score", threshold)
    caption = f"The line is the threshold, {number(threshold)}. A row to its right is an alarm."
    text = f"{len(checks.scores):,} training {detector.alarms.unit}, each scored by a detector that had not seen it."
    return Section("Scores", text, [Picture(chart, caption, charts.legend(list(groups)))])


def _worst(detector: Detector, prepared: Prepared) -> Section:
    checks = detector.checks
    scores, worst = checks.scores.topk(min(WORST_ROWS, len(checks.scores)))
    rows = prepared.train.take(checks.rows[worst])
    places = prepared.places(checks.rows[worst].numpy())
    headings = [f"{score:.1f}: {place}" for score, place in zip(scores, places, strict=True)]
    layout = prepared.preprocessor.layout
    text = (
        f"The training {detector.alarms.unit} with the highest scores. If any is really bad, label it so or remove it, "
        "and the threshold will fall."
    )
    parts: list[Part] = []
    if detector.has_maps and layout.image:
        found = detector.inspect(rows)
        assert found.maps is not None
        stride = -(-max(layout.image[:2]) // MAP_SIDE)
        for row, photo in enumerate(rows.unflatten(1, layout.image)):
            shown = photo[::stride, ::stride].numpy()
            heat = at_size(found.maps[row].numpy(), shown.shape[:2])
            picture = with_heat(shown, heat, float(scores[row]) - detector.alarms.threshold())
            parts.append(Picture(picture, headings[row], pixels=True))
    else:
        caption = "Each is headed by its score and its place."
        parts.append(modality_of(layout).show_rows(rows.split(1), headings, caption, prepared.preprocessor))
    return Section("The most unusual rows", text, parts, dense=detector.has_maps)


def _planted(detector: Detector) -> Section:
    lines = [
        [fault, f"{len(scores):,}", f"{detector.caught[fault]:.0%}", f"{np.median(scores):.1f}"]
        for fault, scores in detector.planted.items()
    ]
    table = Table(["fault", "rows", "alarms", "median score"], lines)
    text = "The run spoilt some normal rows in each of these ways. Real faults may be easier or harder to find."
    return Section("Planted faults", text, [table])
