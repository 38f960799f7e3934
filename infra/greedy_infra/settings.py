"""Settings, from the environment or `.env`. With none, everything is embedded under GREEDY_HOME."""

import os
from pathlib import Path

from dotenv import dotenv_values
from pydantic import Field, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from greedy_core.errors import InputError

# A project's .env may hold anything; only these are ours to export.
_PREFIXES = ("GREEDY_", "PREFECT_", "MLFLOW_", "AWS_", "HF_")

FLOW_RUN_SETTING = "PREFECT__FLOW_RUN_ID"  # every kind of Prefect worker sets it for the run that it starts

_LIBRARY_DEFAULTS = {
    "DO_NOT_TRACK": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",  # it would repeat any write blindly; we repeat only those that are safe
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
}


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="GREEDY_", env_ignore_empty=True, frozen=True, validate_default=True)

    home: Path = Path(".greedy")
    store: str | None = None
    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    ray_address: str | None = None  # a cluster for the stages that work shard by shard
    checkpoint_seconds: float = Field(10, ge=0)
    retry_seconds: float = Field(120, ge=0)  # how long a service may be away before a call gives up
    server_idle_seconds: float = Field(300, ge=0)  # how long the local Prefect server waits for another run
    prefect_api_url: str | None = Field(None, validation_alias="PREFECT_API_URL")
    mlflow_tracking_uri: str | None = Field(None, validation_alias="MLFLOW_TRACKING_URI")

    @field_validator("home")
    @classmethod
    def _absolute(cls, home: Path) -> Path:
        return home.expanduser().absolute()

    @field_validator("store")
    @classmethod
    def _folder_or_bucket(cls, store: str | None) -> str | None:
        if not store:
            return store
        if "://" not in store:
            return str(Path(store).expanduser().absolute())
        if not store.startswith("s3://") or not store.removeprefix("s3://").partition("/")[0]:
            raise ValueError("it should be a folder or s3://bucket/prefix")
        return store.rstrip("/")

    @property
    def store_uri(self) -> str:
        return self.store or str(self.home / "store")

    @property
    def tracking_uri(self) -> str:
        return self.mlflow_tracking_uri or f"sqlite:///{self.home / 'mlflow.db'}"

    def folder(self, name: str = "") -> Path:
        """A folder under the home, made if need be."""
        try:
            (self.home / name).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Can't write to {self.home}: {error.strerror}.\nSet GREEDY_HOME to a folder.") from None
        return self.home / name


def load_settings() -> Settings:
    """The settings in force. `.env` is exported first, so that boto3, Prefect, MLflow and the hub see it too."""
    written = dotenv_values(".env", encoding="utf-8-sig")
    ours = {name: value for name, value in written.items() if value and name.startswith(_PREFIXES)}
    for name, value in (_LIBRARY_DEFAULTS | ours).items():
        os.environ.setdefault(name, value)
    try:
        settings = Settings()
    except ValidationError as error:
        first = error.errors()[0]
        name = f"GREEDY_{first['loc'][0]}".upper()
        cause = first["msg"].removeprefix("Value error, ")
        raise InputError(f"{name}: {cause}.\nCorrect it in the environment or in .env.") from None
    if not settings.prefect_api_url:
        os.environ.setdefault("PREFECT_HOME", str(settings.home / "prefect"))
    return settings
