"""Running an exported graph beside the model that it came from."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from greedy_core.export.check import answers_of_graph, open_session
from greedy_core.export.whole import export
from greedy_core.readers.notes import Notes


def session_of(model, **options):
    return open_session(export(model, **options).content)


def assert_same_answers(model, rows, session=None):
    """Every output of the graph is within 1e-4 of what `predict` and `embed` give, and no rows give none."""
    session = session or session_of(model)
    found = answers_of_graph(session, rows)
    for name, values in answers_of_graph(session, rows[:0]).items():
        assert (values.shape, values.dtype) == (found[name][:0].shape, found[name].dtype)
    features = model.embed(rows, notes=Notes()).filter(regex=r"^f\d+$")
    assert_allclose(found.pop("features"), features, atol=1e-4, rtol=1e-5)
    if model.raises_alarms:
        assert_allclose(found["anomaly"], model.score(rows, notes=Notes())["anomaly"], atol=5e-3, rtol=1e-3)
        return
    if not model.predicts:
        assert not found
        return
    expected = model.predict(rows, notes=Notes())
    if not model.target.classes:
        assert_allclose(found["prediction"], expected["prediction"], atol=1e-4 * model.target.scale, rtol=0)
        assert list(found) == ["prediction"]
        return
    probabilities = expected.filter(regex="^p_").to_numpy()
    assert_allclose(found["probabilities"], probabilities, atol=1e-4, rtol=0)
    is_clear = np.diff(np.sort(probabilities))[:, -1] > 1e-3
    assert_array_equal(found["prediction"][is_clear], expected["prediction"][is_clear])
