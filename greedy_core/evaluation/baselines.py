"""The usual alternatives to a network, fitted on the same features and the same labelled rows."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from torch import Tensor

from ..data.dataset import Dataset
from ..labels import Labels

BASELINES = ("linear", "pca_linear", "random_forest", "boosted_trees")
FOLDS = 5
FEW_CELLS = 50_000  # up to this many rows × features, a choice uses every fold; beyond it, one is steady enough
PCA_CELLS = 10_000_000
PCA_COMPONENTS = 50

Predictor = Callable[[Tensor], Tensor]  # features to [rows, classes] probabilities, or to [rows, 1] values


def fit_baseline(name: str, data: Dataset, labels: Labels, *, seed: int = 0) -> Predictor:
    """Fits one of `BASELINES`.

    Where a network chooses when to stop, a baseline chooses one setting, on validation rows taken from the same
    labels, and is then refitted on all of them.
    """
    project = _principal_components(data, seed) if name == "pca_linear" else Tensor.numpy
    x, y = project(data.take(labels.known)), labels.values[labels.known].numpy()
    family = _Family(name, labels.classes, x.shape, seed)
    predict = family.fit(family.estimator(), family.choose(x, y), x, y)
    return lambda features: torch.from_numpy(predict(project(features.cpu()))).float()


def _principal_components(data: Dataset, seed: int) -> Callable[[Tensor], np.ndarray]:
    # Like pretraining, PCA gets to see the unlabelled rows.
    x = data.sample(max(PCA_CELLS // data.layout.width, 100), seed).numpy()
    pca = PCA(min(PCA_COMPONENTS, len(x), max(1, x.shape[1] // 2)), random_state=seed)
    with np.errstate(invalid="ignore"):  # constant data has no variance to explain
        pca.fit(x)
    return lambda features: pca.transform(features.numpy())


@dataclass(frozen=True)
class _Family:
    """One kind of baseline, and its candidate settings from the most regularised to the least."""

    name: str
    classes: int
    shape: tuple[int, ...]
    seed: int

    def estimator(self) -> Any:
        rows, width = self.shape
        if self.name == "random_forest":
            forest = RandomForestClassifier if self.classes else RandomForestRegressor
            features = "sqrt" if self.classes else min(width, max(10, width // 3))
            return forest(max_features=features, random_state=self.seed, n_jobs=torch.get_num_threads())
        if self.name == "boosted_trees":
            return (HistGradientBoostingClassifier if self.classes else HistGradientBoostingRegressor)(
                min_samples_leaf=min(20, max(2, rows // 20)),  # the usual 20 leaves a few dozen rows no split
                max_bins=255 if width <= 100 else 32,
                early_stopping=False,
                warm_start=True,
                random_state=self.seed,
            )
        return LogisticRegression(max_iter=200, warm_start=True) if self.classes else Ridge()

    def candidates(self) -> list[dict[str, float]]:
        if self.name == "random_forest":
            return [{"min_samples_leaf": rows} for rows in (5, 1)]
        if self.name == "boosted_trees":
            return [{"max_iter": rounds} for rounds in (10, 25, 50, 100, 200)]
        return [{"C": 1 / penalty} if self.classes else {"alpha": penalty} for penalty in (1e3, 100, 10, 1, 0.1, 0.01)]

    def choose(self, x: np.ndarray, y: np.ndarray) -> dict[str, float]:
        """The last candidate before the validation loss rises."""
        candidates = self.candidates()
        # Each fold keeps its estimator, so that the next candidate continues from the last.
        folds = [(self.estimator(), held) for held in self._folds(y)]
        truth = np.eye(self.classes)[y.astype(int)] if self.classes else y[:, None]
        best, lowest = candidates[-1], np.inf
        for candidate in candidates:
            loss = sum(
                np.square(self.fit(estimator, candidate, x[~held], y[~held])(x[held]) - truth[held]).sum()
                for estimator, held in folds
            )
            if loss > lowest:
                break
            best, lowest = candidate, loss
        return best

    def fit(
        self, estimator: Any, candidate: dict[str, float], x: np.ndarray, y: np.ndarray
    ) -> Callable[[np.ndarray], np.ndarray]:
        if y.min() == y.max():  # scikit-learn refuses a single class
            constant = np.eye(self.classes)[int(y[0])] if self.classes else y[:1]
            return lambda rows: np.tile(constant, (len(rows), 1))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", "The number of unique classes")
            estimator.set_params(**candidate).fit(x, y)
        if not self.classes:
            return lambda rows: estimator.predict(rows)[:, None]
        columns = np.eye(self.classes)[estimator.classes_.astype(int)]  # these rows may lack some classes
        return lambda rows: estimator.predict_proba(rows) @ columns

    def _folds(self, y: np.ndarray) -> Iterator[np.ndarray]:
        folds = min(FOLDS, len(y))
        fold_of = deal(y, folds, self.seed)
        if folds > 1:
            yield from (fold_of == fold for fold in range(folds if np.prod(self.shape) <= FEW_CELLS else 1))


def deal(y: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """A fold for each row, dealt so that every fold gets its share of each class, or of each range of values."""
    random = np.random.default_rng(seed)
    order = np.lexsort((random.random(len(y)), y))
    fold_of = np.empty(len(y), int)
    fold_of[order] = random.permutation(folds)[np.arange(len(y)) % folds]
    return fold_of
