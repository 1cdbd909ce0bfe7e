"""A GPU played by the CPU. Tensors carry a tag for their device; mixing two fails, and every crossing is counted."""

import traceback
from contextlib import contextmanager, nullcontext
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

GPU, HOST = torch.device("cuda", 0), torch.device("cpu")
FROM_HOST_DATA = {"tensor", "as_tensor", "new_tensor"}
# These need a value, or a size that depends on values, and so wait for the GPU.
WAITING = {"item", "tolist", "nonzero", "argwhere", "unique", "masked_select", "quantile", "repeat_interleave", "equal"}
WAITING |= {"__bool__", "__int__", "__float__", "__index__"}
MAY_MIX = {"_has_compatible_shallow_copy_type"}


def is_on_gpu(value):
    return isinstance(value, Tensor) and getattr(value, "on_gpu", False)


def is_gpu(value):
    return value.type == "cuda" if isinstance(value, torch.device) else isinstance(value, str) and value == "cuda"


def placed(result, on_gpu):
    for value in tree_leaves(result):
        if isinstance(value, Tensor):
            value.on_gpu = on_gpu
    return result


class PretendedGpu(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.crossings = []
        """Where each transfer or wait was asked for."""
        self.most_elements = float("inf")
        """A larger tensor does not fit."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, kwargs or {}
        if name in ("__get__", "__set__"):
            return self._attribute(function, *args)
        leaves = tree_leaves((args, kwargs))
        tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        wants_gpu, has_gpu = any(map(is_gpu, leaves)), any(map(is_on_gpu, tensors))
        if name == "_parse_to" or name in MAY_MIX or not (wants_gpu or has_gpu):
            return function(*args, **kwargs)
        wants_host = name == "cpu" or any(
            isinstance(leaf, torch.device | str) and str(leaf) == "cpu" for leaf in leaves
        )
        if name in ("numpy", "__array__"):
            raise TypeError("A GPU's tensor has no numpy view.")
        args, kwargs = tree_map(lambda leaf: HOST if is_gpu(leaf) else leaf, (args, kwargs))
        result = function(*args, **kwargs)
        if name in ("to", "cpu") and wants_host == has_gpu and (wants_host or wants_gpu):
            self._count(name)
            result = result.clone()
        elif name in ("__getitem__", "__setitem__"):
            self._index(*args)
        elif name in FROM_HOST_DATA or name in WAITING:
            if name in WAITING or not is_on_gpu(args[name == "new_tensor"]):
                self._count(name)
        elif any(tensor.ndim and not is_on_gpu(tensor) for tensor in tensors) and name != "to":
            raise RuntimeError(f"{name} was given tensors of two devices.")
        if not wants_host and any(leaf.numel() > self.most_elements for leaf in _new(result, tensors)):
            raise torch.cuda.OutOfMemoryError("CUDA out of memory.")
        return placed(result, not wants_host)

    def _attribute(self, function, tensor, *value):
        name = getattr(function.__self__, "__name__", "")
        if value and name == "data":
            placed(tensor, is_on_gpu(value[0]))
        if is_on_gpu(tensor) and name in ("device", "is_cuda", "is_cpu"):
            return {"device": GPU, "is_cuda": True, "is_cpu": False}[name]
        return placed(function(tensor, *value), is_on_gpu(tensor))

    def _index(self, tensor, index, *value):
        if not is_on_gpu(tensor):
            raise RuntimeError("A host's tensor was indexed by, or given, a GPU's.")
        for part in (*(index if isinstance(index, tuple) else (index,)), *value):
            is_array = isinstance(part, list | np.ndarray) or (isinstance(part, Tensor) and part.ndim)
            if is_array and (not is_on_gpu(part) or part.dtype == torch.bool):
                self._count("index")

    def _count(self, name):
        frames = [frame for frame in traceback.extract_stack() if "PhaseFlowCore" in frame.filename]
        self.crossings.append(f"{name} in {frames[-1].name}" if frames else name)


def _new(result, inputs):
    held = {tensor.untyped_storage().data_ptr() for tensor in inputs}
    made = [leaf for leaf in tree_leaves(result) if isinstance(leaf, Tensor)]
    return [leaf for leaf in made if leaf.untyped_storage().data_ptr() not in held]


@contextmanager
def pretended_gpu():
    with (
        patch("PhaseFlowCore.model.device._cuda_fault", lambda: None),
        patch("torch.cuda.get_device_name", lambda: "pretended"),
        patch("PhaseFlowCore.model.device.gpu_has_float16", lambda: True),
        patch("torch.autocast", lambda *_, **__: nullcontext()),
        PretendedGpu() as gpu,
    ):
        yield gpu
