"""Whether a service of the stack answers a real call."""

import subprocess
from datetime import datetime
from typing import Any

import boto3
import httpx
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from greedy_stack.state import BUCKET, State


def _s3_client(state: State) -> Any:
    settings = state.s3_settings()
    return boto3.client(
        "s3",
        endpoint_url=settings["AWS_ENDPOINT_URL"],
        region_name=settings["AWS_DEFAULT_REGION"],
        aws_access_key_id=settings["AWS_ACCESS_KEY_ID"],
        aws_secret_access_key=settings["AWS_SECRET_ACCESS_KEY"],
        config=Config(retries={"total_max_attempts": 1}),
    )


def answers(state: State, service: str, since: float = 0) -> bool:
    """A worker answers once its pool has one that joined after `since`."""
    settings = state.client_settings()
    prefect_api = settings["PREFECT_API_URL"]
    prefect_user, _, prefect_password = settings["PREFECT_API_AUTH_STRING"].partition(":")
    try:
        if service == "postgres":
            port = state.read("ports.env")["GREEDY_POSTGRES_PORT"]
            subprocess.run(["pg_isready", "-q", "-h", "127.0.0.1", "-p", port, "-U", "greedy"], check=True)
        elif service == "s3":
            client = _s3_client(state)
            client.head_bucket(Bucket=BUCKET)
            client.put_object(Bucket=BUCKET, Key="ready", Body=b"ready")  # the volumes come up after the gateway
            client.delete_object(Bucket=BUCKET, Key="ready")
        elif service == "mlflow":
            url = f"{settings['MLFLOW_TRACKING_URI']}/api/2.0/mlflow/experiments/search?max_results=1"
            login = settings["MLFLOW_TRACKING_USERNAME"], settings["MLFLOW_TRACKING_PASSWORD"]
            httpx.get(url, auth=login, trust_env=False).raise_for_status()
        else:
            things = "work_pools" if service == "prefect" else f"work_pools/{service.partition('-')[0]}/workers"
            answer = httpx.post(
                f"{prefect_api}/{things}/filter", auth=(prefect_user, prefect_password), trust_env=False
            )
            joined = [
                datetime.fromisoformat(thing["created"]).timestamp() for thing in answer.raise_for_status().json()
            ]
            return service == "prefect" or max(joined, default=0) > since
    except (subprocess.CalledProcessError, BotoCoreError, ClientError, httpx.HTTPError):
        return False
    return True
