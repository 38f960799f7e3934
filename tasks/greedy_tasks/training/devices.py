"""Saying which device does the work. Run as a module, it checks a worker's device and prints a name for the worker."""

import logging
import socket
import sys
import uuid

import torch

from greedy_core.errors import InputError
from greedy_core.training.device import choose_device

DEVICE_TAG = "greedy.device"
log = logging.getLogger("greedy")


def device_name(device: torch.device) -> str:
    """The device as people know it, such as "cpu" or "cuda:0 (NVIDIA L4)"."""
    return f"{device} ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else str(device)


def announce_device(work: str) -> str:
    """Log the device that this process will do the work on, and return its name."""
    name = device_name(choose_device())
    log.info("%s runs on %s", work, name)
    return name


def worker_name() -> str:
    """A name that says what the worker trains on. Prefect keeps little else about a worker for `doctor` to show."""
    name = f"{device_name(choose_device())} on {socket.gethostname()} {uuid.uuid4().hex[:8]}"
    return name.replace("/", " ")  # some cards have a slash in their name, and Prefect allows none


if __name__ == "__main__":
    try:
        print(worker_name())
    except InputError as error:
        sys.exit(f"error: {error}")
