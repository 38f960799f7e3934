"""Packs a saved model as an MLflow pyfunc that loads without this package."""

import warnings
import zipfile
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path

import greedy_core

from .store import digest_of, file_digest

WEIGHTS = "model/artifacts/model"  # where `Model.save`'s folder lies among a run's artifacts
REQUIREMENTS = ("mlflow", "torch", "numpy", "pandas", "pillow", "pyarrow", "pydantic", "safetensors", "scipy")
_SOURCE_SUFFIXES = (".py", ".c", ".html", ".js")
_CORE = Path(greedy_core.__file__).parent


def _sources() -> list[Path]:
    return sorted(path.relative_to(_CORE) for path in _CORE.rglob("*") if path.suffix in _SOURCE_SUFFIXES)


@cache
def code_digest() -> str:
    """Identifies the core's source, released or not."""
    return digest_of({path.as_posix(): file_digest(_CORE / path) for path in _sources()})[:16]


def pack(saved: Path, target: Path, *, method: str, needs: Sequence[str] = ()) -> None:
    """Write the pyfunc for the folder `saved`, which is named "model". The code's archive is left beside that.

    `method` answers a request that names none. `needs` are the libraries that this model takes beyond the usual ones.
    """
    import mlflow.pyfunc
    from mlflow.models import ModelSignature
    from mlflow.types import ParamSchema, ParamSpec

    archive = saved.with_name(f"greedy_core_{code_digest()}.zip")
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as out:
        for path in _sources():
            out.write(_CORE / path, archive.stem / path)
    # No input schema: MLflow's would refuse gaps in whole numbers and other things that the preprocessing accepts.
    params = [
        ParamSpec("method", "string", method),
        ParamSpec("threshold", "double", None),
        ParamSpec("coverage", "double", None),
        ParamSpec("explain", "long", None),
        ParamSpec("false_alarms", "double", None),
    ]
    signature = ModelSignature(params=ParamSchema(params))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*input example")  # it would put users' rows in the model
        mlflow.pyfunc.save_model(
            str(target),
            python_model=str(Path(__file__).with_name("pyfunc_entry.py")),
            artifacts={"model": str(saved), "code": str(archive)},
            signature=signature,
            pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in (*REQUIREMENTS, *needs)],
        )
