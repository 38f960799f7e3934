"""Builds native.c and packed.c with the machine's C compiler, and chooses the kernels for a job."""

import ctypes
import logging
import math
import os
import subprocess
import tempfile
from collections.abc import Sequence
from functools import cache, partial
from importlib.resources import files
from pathlib import Path

import torch
from torch import Tensor

from .kernels import ACTIVATIONS, Activation, Kernels, Update

BF16_FROM = 2_000_000  # multiplications in a product; below this, float32 is as fast
COMPILE_FROM = 300_000_000  # weight updates in a job; a shorter one wouldn't earn the compile time back
STEP_OVERHEAD = 200_000  # the cost of a step's calls, in weight updates

_FLAGS = ["-O2", "-march=native", "-fopenmp", "-fno-math-errno", "-fno-trapping-math", "-shared", "-fPIC"]
_TYPES = {"p": ctypes.c_void_p, "i": ctypes.c_int64, "k": ctypes.c_uint64, "f": ctypes.c_float}
_SIGNATURES = {
    "uniform": "pik",
    "activate": "ppiiifk",
    "sigmoid_sample": "pppiik",
    "backward": "ppiif",
    "column_sums": "ppiii",
    "contrast": "ppppiii",
    "update": "ppppiffffff",
    "update_and_copy": "pppppiffffff",
    "product": "ppppiiipiffk",
    "update_packed": "pppppiipppiffffff",
}
KINDS = {name: number for number, name in enumerate(ACTIVATIONS)}


def choose_kernels(device: torch.device, *, weights: int, batch_size: int, steps: int) -> Kernels:
    """The fastest kernels for a job. Only its size and the machine decide, so a resumed job chooses the same."""
    dtype = torch.bfloat16 if weights * batch_size >= BF16_FROM and has_bf16(device) else torch.float32
    if device.type == "cpu" and (weights + STEP_OVERHEAD) * steps >= COMPILE_FROM and (library := build(dtype)):
        return NativeKernels(library, dtype)
    return Kernels(device, dtype)


def has_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


@cache
def build(dtype: torch.dtype) -> ctypes.CDLL | None:
    """The compiled kernels, or None without a compiler. Building takes under a second, so nothing is kept on disk."""
    source = b"".join(files(__package__).joinpath(name).read_bytes() for name in ("native.c", "packed.c"))
    wide = ["-mprefer-vector-width=512"] if torch.backends.cpu.get_cpu_capability() == "AVX512" else []
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "native.so"))
        command = [os.environ.get("CC", "cc"), *_FLAGS, *wide, f"-DBF16={dtype == torch.bfloat16:d}"]
        try:
            subprocess.run([*command, "-o", path, "-xc", "-"], input=source, capture_output=True, check=True)
            library = ctypes.CDLL(path)
        except (OSError, subprocess.CalledProcessError):
            logging.getLogger("greedy").info("No C compiler with OpenMP was found, so training is a little slower.")
            return None
    for name, signature in _SIGNATURES.items():
        if function := getattr(library, name, None):
            function.argtypes, function.restype = [_TYPES[code] for code in signature], None
    return library


def address(tensor: Tensor | None) -> int | None:
    return None if tensor is None else tensor.data_ptr()


class NativeKernels(Kernels):
    """The same passes on the CPU, fused. Every tensor must be contiguous."""

    def __init__(self, library: ctypes.CDLL, dtype: torch.dtype) -> None:
        super().__init__("cpu", dtype)
        self.library = library

    def reseed(self, seed: int) -> None:
        super().reseed(seed)
        self.key = seed

    def next_key(self) -> int:
        self.key = (self.key * 6364136223846793005 + 1442695040888963407) % 2**64
        return self.key ^ self.key >> 32

    def address(self, matrix: Tensor) -> int:
        if matrix.dtype != self.dtype or not matrix.is_contiguous():
            raise TypeError(f"a native kernel needs contiguous {self.dtype}")
        return matrix.data_ptr()

    def uniform(self, shape: Sequence[int]) -> Tensor:
        out = torch.empty(tuple(shape))
        self.library.uniform(out.data_ptr(), out.numel(), self.next_key())
        return out

    def normal(self, shape: Sequence[int]) -> Tensor:
        return self.uniform(shape).mul_(2).sub_(1).erfinv_().mul_(math.sqrt(2))

    def activate(self, values: Tensor, bias: Tensor | None, activation: Activation, dropout: float = 0) -> Tensor:
        bias = torch.zeros(values.shape[1]) if bias is None else bias
        key = self.next_key() if dropout else 0
        self.library.activate(self.address(values), bias.data_ptr(), *values.shape, KINDS[activation], dropout, key)
        return values

    def sigmoid_sample(self, values: Tensor, bias: Tensor, sample: Tensor) -> None:
        addresses = self.address(values), bias.data_ptr(), self.address(sample)
        self.library.sigmoid_sample(*addresses, *values.shape, self.next_key())

    def backward(self, gradient: Tensor, output: Tensor, activation: Activation, dropout: float) -> Tensor:
        if activation != "linear" or dropout:
            addresses = self.address(gradient), self.address(output)
            self.library.backward(*addresses, gradient.numel(), KINDS[activation], dropout)
        return gradient

    def column_sums(self, values: Tensor, out: Tensor, minus_from: int | None = None) -> None:
        minus_from = values.shape[0] if minus_from is None else minus_from
        self.library.column_sums(self.address(values), out.data_ptr(), *values.shape, minus_from)

    def contrast(self, visible: Tensor, hidden: Tensor, visible_out: Tensor, hidden_out: Tensor) -> None:
        addresses = self.address(visible), self.address(hidden), visible_out.data_ptr(), hidden_out.data_ptr()
        self.library.contrast(*addresses, *visible.shape, hidden.shape[1])

    def updater(self, weight: Tensor, working: Tensor, gradient: Tensor, mean: Tensor, square: Tensor | None) -> Update:
        """The tensors must outlive the function, which holds only their addresses."""
        pointers = map(address, (weight, gradient, mean, square))
        if working is weight:
            return partial(self.library.update, *pointers, weight.numel())
        return partial(self.library.update_and_copy, self.address(working), *pointers, weight.numel())
