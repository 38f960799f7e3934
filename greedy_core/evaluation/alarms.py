"""The figures of a model that raises alarms."""

import numpy as np
import torch

from ..anomaly.detector import Detector
from ..datasets.prepared import Prepared
from ..datasets.windows import Windows


def run_metrics(detector: Detector, prepared: Prepared) -> dict[str, float]:
    """What the alarms are set to, and how they do on planted faults, on labelled training rows and on test rows."""
    assert prepared.target is not None
    alarms = detector.alarms
    threshold = alarms.threshold()
    metrics = {"false_alarms": alarms.usual_rate, "threshold": threshold}
    if detector.planted:
        metrics["planted_recall"] = float(np.mean(list(detector.caught.values())))

    def judged(scores: np.ndarray, truth: np.ndarray) -> dict[str, float]:
        assert prepared.target is not None
        return prepared.target.metrics(np.column_stack([scores, scores > threshold]), truth)

    bad = detector.checks.bad_scores
    if len(bad):
        found = judged(torch.cat([bad, alarms.normal]).numpy(), np.arange(len(bad) + len(alarms.normal)) < len(bad))
        metrics |= {f"cv_{name}": found[name] for name in ("auc", "recall")}
    if prepared.test is not None:
        scores = torch.cat([detector.score(chunk) for chunk in prepared.test.chunks()]).numpy()
        scores = scores[prepared.test.cut.window_of] if isinstance(prepared.test, Windows) else scores
        labels = prepared.written_labels("test")
        found = judged(scores, labels.values.numpy() if labels else np.zeros(len(scores)))
        metrics |= {f"test_{name}": value for name, value in found.items()}
    return metrics
