"""Where a model's predictions are right and wrong."""

import numpy as np
import torch

from ..datasets.prepare import Prepared
from ..drawing.parts import Section
from ..evaluation.cross_validation import MODEL, OutOfFold
from ..evaluation.scored import Scored
from ..model import Model

MOST_ROWS = 10_000
FEWEST_ROWS = 1000
MOST_COST = 100_000_000_000  # multiplications; the scores have been through all the test rows already


def prediction_section(model: Model, prepared: Prepared, folds: OutOfFold | None) -> Section | None:
    """Set the predictions beside labels that they didn't learn from: those of the folds, or else of the test rows."""
    labels = prepared.labels if folds else prepared.test_labels
    if not (model.tuned and model.predicts and labels):
        return None
    scored = folds.rows if folds else labels.known.numpy()
    affordable = MOST_ROWS if folds else max(FEWEST_ROWS, MOST_COST // max(1, model.stack.cost))
    chosen = np.random.default_rng(0).permutation(len(scored))[: min(MOST_ROWS, affordable)]
    rows = torch.from_numpy(scored[chosen])
    if folds:
        outputs = folds.outputs[MODEL][chosen]
        text = f"On {len(rows):,} labelled rows, each predicted out of fold: by a model that never saw its label."
    else:
        assert prepared.test is not None
        outputs = prepared.test.outputs(model.tuned.predict, rows).numpy()
        text = f"On {len(rows):,} {'' if len(rows) == len(scored) else 'of the '}test rows."
    found = Scored.of(outputs, labels.subset(rows))
    return labels.task.show_predictions(found.outputs, found.truth, text)
