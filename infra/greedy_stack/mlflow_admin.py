"""Makes the stored password of MLflow's admin the configured one. MLflow itself reads it only at its first start."""

import os
import sys

from sqlalchemy import create_engine, inspect, text
from werkzeug.security import generate_password_hash

if __name__ == "__main__":
    with create_engine(sys.argv[1]).begin() as database:
        if inspect(database).has_table("users"):
            hashed = generate_password_hash(os.environ["MLFLOW_AUTH_ADMIN_PASSWORD"])
            update = text("UPDATE users SET password_hash = :hashed WHERE username = :name")
            database.execute(update, {"hashed": hashed, "name": os.environ["MLFLOW_AUTH_ADMIN_USERNAME"]})
