"""Builds native.c and packed.c with the machine's C compiler, and chooses the kernels for a job."""

import ctypes
import logging
import os
import shlex
import subprocess
import tempfile
from collections.abc import Hashable, Sequence
from functools import cache, partial
from importlib.resources import files
from pathlib import Path

import torch
from torch import Tensor

from ..task.labels import Targets
from .kernels import ACTIVATIONS, Activation, Kernels, KeyedKernels, Pass, Update

BF16_FROM = 2_000_000  # multiplications in a product; below this, float32 is as fast
COMPILE_FROM = 300_000_000  # weight updates in a job; a shorter one wouldn't earn the compile time back
STEP_OVERHEAD = 200_000  # the cost of a step's calls, in weight updates
FEW_OUTPUTS = 24  # of a head; with more, torch's products are quicker than native.c's loops
MOST_UNITS = 32_768  # under such a head: a row of them is kept on each thread's stack

_FLAGS = ["-O2", "-march=native", "-fopenmp", "-fno-math-errno", "-fno-trapping-math", "-shared", "-fPIC"]
_TYPES = {"p": ctypes.c_void_p, "i": ctypes.c_int64, "k": ctypes.c_uint64, "f": ctypes.c_float}
_SIGNATURES = {
    "uniform": "pik",
    "activate": "ppiiifk",
    "sigmoid_sample": "pppiik",
    "block_sample": "pppiiiiik",
    "backward": "ppiif",
    "column_sums": "ppiii",
    "contrast": "ppppiii",
    "through_head": "pppppppppppiii",
    "update": "ppppiffffff",
    "update_and_copy": "pppppiffffff",
    "product": "ppppiiipiffk",
    "update_packed": "pppppiipppiffffff",
}
KINDS = {name: number for number, name in enumerate(ACTIVATIONS)}


def choose_kernels(device: torch.device, *, weights: int, batch_size: int, steps: int) -> Kernels:
    """Choose the fastest kernels for a job. Only its size and the machine decide, so a resumed job chooses the same."""
    worth_bf16 = weights * batch_size >= BF16_FROM
    dtype = torch.bfloat16 if worth_bf16 and has_bf16(device) else torch.float32
    worth_compiling = (weights + STEP_OVERHEAD) * steps >= COMPILE_FROM
    if device.type != "cpu" or not worth_compiling:
        return Kernels(device, dtype)
    library = build(dtype)
    return KeyedKernels(dtype) if library is None else NativeKernels(library, dtype)


def has_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)  # older cards only emulate it
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@cache
def build(dtype: torch.dtype) -> ctypes.CDLL | None:
    """Give the compiled kernels, or say why there are none. Building takes under a second, so nothing is kept."""
    compiler = os.environ.get("CC") or "cc"
    try:
        library = _compile(compiler, dtype)
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        logging.getLogger("greedy").warning(
            "`%s` could not build the CPU kernels, so this job is slower: %s\nSet CC to a C compiler that has OpenMP.",
            compiler,
            _cause(error),
        )
        return None
    for name, signature in _SIGNATURES.items():
        function = getattr(library, name, None)  # those of packed.c exist on some processors only
        if function is not None:
            function.argtypes = [_TYPES[code] for code in signature]
            function.restype = None
    return library


def _compile(compiler: str, dtype: torch.dtype) -> ctypes.CDLL:
    source = b"".join(files(__package__).joinpath(name).read_bytes() for name in ("native.c", "packed.c"))
    command = [*shlex.split(compiler), *_FLAGS, f"-DBF16={dtype == torch.bfloat16:d}"]
    if torch.backends.cpu.get_cpu_capability() == "AVX512":
        command.append("-mprefer-vector-width=512")
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "native.so"))
        subprocess.run([*command, "-o", path, "-xc", "-"], input=source, capture_output=True, check=True)
        return ctypes.CDLL(path)


def _cause(error: Exception) -> str:
    """Give the start of the compiler's complaint, or else the reason why it or its library couldn't be run."""
    if not isinstance(error, subprocess.CalledProcessError):
        return str(error)
    complaint = error.stderr.decode(errors="replace").strip().splitlines()
    return "\n".join(complaint[:5]) or f"it ended with status {error.returncode}"


def address(tensor: Tensor | None) -> int | None:
    return None if tensor is None else tensor.data_ptr()


class NativeKernels(KeyedKernels):
    """The same passes on the CPU, fused. Every tensor must be contiguous."""

    def __init__(self, library: ctypes.CDLL, dtype: torch.dtype) -> None:
        super().__init__(dtype)
        self.library = library
        self._scratch: dict[Hashable, tuple[tuple[int, int], Tensor]] = {}

    def scratch(self, use: Hashable, rows: int, columns: int, dtype: torch.dtype | None = None) -> Tensor:
        """Hand out the same matrix again. Making and freeing one takes as long as some of the passes do."""
        shape, matrix = self._scratch.get(use, (None, None))
        if matrix is None or shape != (rows, columns):
            matrix = super().scratch(use, rows, columns, dtype)
            self._scratch[use] = (rows, columns), matrix
        return matrix

    def address(self, matrix: Tensor) -> int:
        if matrix.dtype != self.dtype or not matrix.is_contiguous():
            raise TypeError(f"a native kernel needs contiguous {self.dtype}")
        return matrix.data_ptr()

    def uniform(self, shape: Sequence[int]) -> Tensor:
        out = torch.empty(tuple(shape))
        self.library.uniform(out.data_ptr(), out.numel(), self.next_key())
        return out

    def activate(self, values: Tensor, bias: Tensor | None, activation: Activation, dropout: float = 0) -> Tensor:
        bias = torch.zeros(values.shape[1]) if bias is None else bias
        key = self.next_key() if dropout else 0
        self.library.activate(self.address(values), bias.data_ptr(), *values.shape, KINDS[activation], dropout, key)
        return values

    def sigmoid_sample(self, values: Tensor, bias: Tensor, sample: Tensor) -> None:
        addresses = self.address(values), bias.data_ptr(), self.address(sample)
        self.library.sigmoid_sample(*addresses, *values.shape, self.next_key())

    def block_sample(self, values: Tensor, bias: Tensor) -> Tensor:
        sample = torch.empty_like(values)
        rows, lines, *block_shape = values.shape
        addresses = self.address(values), bias.data_ptr(), self.address(sample)
        self.library.block_sample(*addresses, rows * lines, *block_shape, self.next_key())
        return sample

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

    def through_head(
        self, code: Tensor, weight: Tensor, bias: Tensor, bias_gradient: Tensor, targets: Targets, rows: Tensor
    ) -> Pass:
        count, units = weight.shape
        if count > FEW_OUTPUTS or units > MOST_UNITS or targets.task.units.bernoulli:  # which the kernel lacks
            return super().through_head(code, weight, bias, bias_gradient, targets, rows)
        batch = code.shape[0]
        found = Pass(
            outputs=self.scratch("head's outputs", batch, count, torch.float32),
            error=self.scratch("head's error", batch, count),
            gradient=self.scratch("head's gradient", batch, units),
        )
        tensors = (
            weight,
            bias,
            *found,
            bias_gradient,
            targets.table,
            targets.entries,
            targets.weights,
            rows.contiguous(),
        )
        self.library.through_head(self.address(code), *map(address, tensors), batch, units, count)
        return found

    def updater(self, weight: Tensor, working: Tensor, gradient: Tensor, mean: Tensor, square: Tensor | None) -> Update:
        """Make the fused update. It holds only the tensors' addresses, so they must outlive it."""
        pointers = map(address, (weight, gradient, mean, square))
        if working is weight:
            return partial(self.library.update, *pointers, weight.numel())
        return partial(self.library.update_and_copy, self.address(working), *pointers, weight.numel())
