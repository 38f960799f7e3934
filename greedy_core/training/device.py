"""Which device does the work. Training, sampling and likelihoods all ask here."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from ..errors import InputError

CPU = torch.device("cpu")


def choose_device(card: int | None = None) -> torch.device:
    """The device that GREEDY_DEVICE names: by default a GPU if there is one, and else the CPU.

    A GPU that is there but can't be used is an error, since the CPU would take many times as long without a word.
    `card` overrides the GPU's number, for a process that has been given a card of its own.
    """
    wanted = os.environ.get("GREEDY_DEVICE") or "auto"
    if not re.fullmatch(r"auto|cpu|cuda(:(0|[1-9][0-9]?))?", wanted):
        raise InputError(f"GREEDY_DEVICE is {wanted!r}, which is no device.\nSet it to auto, cpu, cuda or cuda:N.")
    if wanted == "cpu" or (wanted == "auto" and not _has_gpu()):
        return CPU

    device = torch.device("cuda" if wanted == "auto" else wanted)
    if card is not None:
        device = torch.device("cuda", card)
    try:
        torch.ones(1, device=device)  # only running a kernel shows that the build, the driver and the card agree
    except (AssertionError, RuntimeError) as error:  # a build without CUDA raises the first
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"GREEDY_DEVICE is {wanted}, and PyTorch {torch.__version__} can't use the GPU {device}: {cause}\n"
            "Name a free GPU, with a driver and a build of PyTorch that suit it (CUDA 13 needs driver 580 or later). "
            "Or set GREEDY_DEVICE to cpu."
        ) from None
    return device


def _has_gpu() -> bool:
    """Say whether this process has been given a GPU, whether or not PyTorch can use it."""
    if torch.cuda.is_available() or torch.cuda.device_count():  # it counts the cards of a driver that is too old
        return True
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if hidden or not shutil.which("nvidia-smi"):
        return False
    # A build without CUDA counts no card. Nor does any build between an upgrade of the driver and the next restart.
    listing = subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True, text=True).stdout
    return listing.startswith("GPU ") or "version mismatch" in listing


@contextmanager
def within_gpu_memory(work: str, fix: str) -> Iterator[None]:
    """Turn running out of GPU memory into a message that names the `work` and the `fix`."""
    try:
        yield
    except torch.OutOfMemoryError:
        raise InputError(f"{work} ran out of GPU memory. {fix}") from None
