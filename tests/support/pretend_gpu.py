"""A pretend GPU, so that the CUDA path is tested on machines that have none.

Its tensors compute on the CPU and report a CUDA device. Like real ones, they refuse to mix with tensors or generators
of another device, and to become arrays. It shows nothing about speed, memory, CUDA's own kernels or graph capture.

A build without CUDA can't even label a tensor `cuda`, so beneath Python a card goes by the name `meta`.
"""

import os
from collections import Counter
from contextlib import ExitStack, contextmanager
from typing import ClassVar
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

CPU = torch.device("cpu")
CARDS = 2
aten = torch.ops.aten
TRANSFERS = {aten.copy_.default, aten._to_copy.default}
INDEXING = {aten.index.Tensor, aten.index_put.default, aten.index_put_.default, aten._index_put_impl_.default}


class OnCard(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, values, device):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset(), "dtype": values.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, values.shape, device=as_meta(device), **layout)
        tensor.on_cpu = values
        tensor.card = device
        return tensor

    @property
    def device(self):
        return self.card

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        raise RuntimeError(f"{operation} got a tensor that was left on the GPU")

    def __repr__(self):
        return f"OnCard({self.on_cpu}, {self.device})"

    def numpy(self):
        raise TypeError(f"can't convert a {self.device} tensor to numpy")

    def tolist(self):
        return self.cpu().tolist()


class Generator(torch.Generator):
    """Draws on the CPU, and remembers which device it was asked for."""

    devices: ClassVar = {}  # by address, since an operation is handed another Python object for the same generator

    def __new__(cls, device="cpu"):
        generator = super().__new__(cls)
        cls.devices[generator._cdata] = numbered(device)
        return generator


class Renaming(TorchFunctionMode):
    """Gives torch the other name of any card that a call asks for."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if function is torch.Tensor.to:
            args = [as_meta(value) if isinstance(value, str | torch.device) else value for value in args]
        if kwargs.get("device") is not None:
            kwargs["device"] = as_meta(kwargs["device"])
            if function in (torch.tensor, torch.as_tensor):  # for `meta`, these would drop the values
                device = kwargs.pop("device")
                return function(*args, **kwargs).to(device)
        return function(*args, **kwargs)


class PretendGPU(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.operations = Counter()  # by device
        self.uploaded = 0  # values that came from the CPU
        self.full = False  # whether making a tensor of more than one value runs out of memory

    @classmethod
    def _should_skip_dynamo(cls):
        return False  # nothing here is compiled, and importing the compiler takes seconds

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        device = self._device_of_result(operation, args, kwargs, tensors)
        self.operations[str(device)] += 1
        if operation in TRANSFERS and device != CPU and tensors[-1].device == CPU:
            self.uploaded += tensors[-1].numel()
        if kwargs.get("generator") is not None:
            drawn_on = Generator.devices.get(kwargs["generator"]._cdata, CPU)
            if drawn_on != device:
                raise RuntimeError(f"{operation} on {device} got a generator on {drawn_on}")

        originals = {id(unwrapped(tensor)): tensor for tensor in tensors}
        args, kwargs = tree_map_only(OnCard, unwrapped, (args, kwargs))
        if kwargs.get("device") is not None:
            kwargs["device"] = CPU

        def placed(result):
            if id(result) in originals:  # it was changed in place
                return originals[id(result)]
            if self.full and device != CPU and result.numel() > 1:
                raise torch.OutOfMemoryError("CUDA out of memory")
            return result if device == CPU else OnCard(result, device)

        return tree_map_only(torch.Tensor, placed, operation(*args, **kwargs))

    def _device_of_result(self, operation, args, kwargs, tensors):
        if kwargs.get("device") is not None:
            return numbered(kwargs["device"])
        if operation in TRANSFERS:
            return args[0].device
        # CUDA accepts a CPU tensor as an index, or as a number that isn't written to.
        indices = args[1] if operation in INDEXING else ()
        exempt = [tensor for tensor in tensors if tensor.ndim == 0 or any(tensor is index for index in indices)]
        written = [kwargs.get("out"), args[0] if args and operation._schema.is_mutable else None]
        devices = {
            tensor.device
            for tensor in tensors
            if isinstance(tensor, OnCard) or not among(tensor, exempt) or among(tensor, written)
        }
        if len(devices) > 1:
            raise RuntimeError(f"{operation} got tensors on {' and '.join(sorted(map(str, devices)))}")
        return devices.pop() if devices else CPU


def among(tensor, others):
    return any(tensor is other for other in others)


def unwrapped(tensor):
    return tensor.on_cpu if isinstance(tensor, OnCard) else tensor


def numbered(device):
    """The CPU, or a card by its full name. A plain `cuda` is the first card."""
    device = torch.device(device)
    if device.type == "cpu":
        return CPU
    if (device.index or 0) >= CARDS:
        raise RuntimeError("CUDA error: invalid device ordinal")
    return torch.device("cuda", device.index or 0)


def as_meta(device):
    device = numbered(device)
    return CPU if device == CPU else torch.device("meta", device.index)


@contextmanager
def pretend_gpu(wanted="cuda:1"):
    """A machine with two cards, and GREEDY_DEVICE set. On the second card, code that assumes the first one fails."""
    gpu = PretendGPU()
    cuda = {
        "is_available": lambda: True,
        "is_bf16_supported": lambda *_, **__: True,
        "get_device_capability": lambda *_: (9, 0),
        "mem_get_info": lambda *_: (1 << 30, 1 << 30),
        "current_device": lambda: 0,
        "device_count": lambda: CARDS,
    }
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, GREEDY_DEVICE=wanted))
        stack.enter_context(patch.multiple(torch.cuda, **cuda))
        stack.enter_context(patch.object(torch, "Generator", Generator))
        stack.enter_context(Renaming())
        yield stack.enter_context(gpu)
