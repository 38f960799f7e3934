"""A registered model's code, as MLflow runs it. It is copied into the model, so it imports none of this package."""

import importlib
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel, PythonModelContext


class GreedyModel(PythonModel):
    def load_context(self, context: PythonModelContext) -> None:
        # The archive's package is named after its content, so models of different releases load side by side.
        archive = Path(context.artifacts["code"])
        sys.path.append(str(archive))
        try:
            self.model = importlib.import_module(f"{archive.stem}.model").Model.load(Path(context.artifacts["model"]))
            self.input_error = importlib.import_module(f"{archive.stem}.errors").InputError
        finally:
            sys.path.remove(str(archive))

    # Arrays and JSON come too, but DataFrame is a hint that MLflow doesn't turn into a schema that refuses them.
    def predict(self, context: PythonModelContext, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        """Raw rows in. `params={"method": ...}` chooses predict, embed or score; the others are its options."""
        try:
            return self.model.answer(_rows(model_input), **params)
        except self.input_error as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None  # a server answers 400


def _rows(given: Any) -> Any:
    """JSON reaches a model as lists and dictionaries, whose cells MLflow has made into arrays."""
    if isinstance(given, dict):
        return {name: cells.tolist() if isinstance(cells, np.ndarray) else cells for name, cells in given.items()}
    if isinstance(given, list):
        return [_rows(row) for row in given]
    return given


set_model(GreedyModel())
