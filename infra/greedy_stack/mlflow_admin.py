"""What the MLflow server leaves undone at a restart: a new password, and the schema of a new release."""

import os
import subprocess
import sys
from importlib.metadata import version

from sqlalchemy import create_engine, inspect, text
from werkzeug.security import generate_password_hash


def set_password(url: str) -> None:
    with create_engine(url).begin() as database:
        if inspect(database).has_table("users"):
            hashed = generate_password_hash(os.environ["MLFLOW_AUTH_ADMIN_PASSWORD"])
            update = text("UPDATE users SET password_hash = :hashed WHERE username = :name")
            database.execute(update, {"hashed": hashed, "name": os.environ["MLFLOW_AUTH_ADMIN_USERNAME"]})


def migrate(url: str) -> None:
    """Upgrade the schema for a new release. The database's comment names the release that last ran."""
    engine = create_engine(url)
    release = version("mlflow")
    with engine.connect() as database:
        last = database.scalar(
            text("SELECT shobj_description(oid, 'pg_database') FROM pg_database WHERE datname = 'mlflow'")
        )
    if last != release:
        upgrade = subprocess.run(["mlflow", "db", "upgrade", url])
        if upgrade.returncode:
            sys.exit(
                f"error: MLflow {release} can't upgrade the database, which was last opened by MLflow {last}.\n"
                f"Run `pip install mlflow=={last}`, or restore a backup into a new stack."
            )
    with engine.begin() as database:
        database.execute(text(f"COMMENT ON DATABASE mlflow IS '{release}'"))


if __name__ == "__main__":
    set_password(f"{sys.argv[1]}/mlflow_auth")
    migrate(f"{sys.argv[1]}/mlflow")
