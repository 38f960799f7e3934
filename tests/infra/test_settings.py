import os

import pytest

from greedy_core.errors import InputError
from greedy_infra.settings import load_settings


@pytest.fixture(autouse=True)
def _own_environment(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.chdir(tmp_path)


def test_with_no_settings_everything_is_under_the_home(tmp_path):
    del os.environ["PREFECT_HOME"]
    settings, home = load_settings(), tmp_path / ".greedy"
    assert (settings.store_uri, settings.tracking_uri) == (str(home / "store"), f"sqlite:///{home}/mlflow.db")
    assert os.environ["PREFECT_HOME"] == str(home / "prefect")


def test_the_environment_wins_over_the_file_and_only_our_settings_are_exported(tmp_path):
    lines = ["GREEDY_STORE=s3://team/models/", "GREEDY_DEVICE=cuda", 'export AWS_REGION="north"', "DATABASE_KEY=x"]
    lines.append("HF_TOKEN=for gated models")
    (tmp_path / ".env").write_text("\r\n".join(lines), encoding="utf-8-sig")
    os.environ.pop("AWS_REGION", None)
    os.environ.pop("HF_TOKEN", None)
    os.environ["GREEDY_DEVICE"] = "cpu"
    settings = load_settings()
    assert (settings.store_uri, settings.device, os.environ["AWS_REGION"]) == ("s3://team/models", "cpu", "north")
    assert os.environ["HF_TOKEN"] == "for gated models"
    assert "DATABASE_KEY" not in os.environ


def test_a_bad_setting_is_named():
    os.environ["GREEDY_STORE"] = "gs://bucket"
    with pytest.raises(InputError, match="GREEDY_STORE: it should be a folder or s3://"):
        load_settings()
