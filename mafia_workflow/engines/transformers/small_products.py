"""Linear maps on a few rows at a time, which is most of a rollout's forward passes on a CPU.

PyTorch repacks a weight matrix in every call, and with few rows that costs more than the product. So frozen
weights are packed once, at the price of a second copy.
"""

import platform
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import linear

# With fewer or more rows than these, the ordinary product is faster.
_ROWS = range(4, 257)
_USUAL_ROWS = 48
_MOST_BYTES = 2**30


class Product:
    def __init__(self, weight: Tensor, bias: Tensor | None, prepacks: bool) -> None:
        self._weight, self._bias, self._prepacks = weight, bias, prepacks

    @cached_property
    def _packed(self) -> Tensor:
        return torch.ops.mkldnn._reorder_linear_weight(self._weight, _USUAL_ROWS)

    def __call__(self, rows: Tensor) -> Tensor:
        if self._prepacks and not torch.is_grad_enabled() and rows.shape[-2] in _ROWS:
            return torch.ops.mkldnn._linear_pointwise(rows, self._packed, self._bias, "none", [], "")
        return linear(rows, self._weight, self._bias)


def suits(layers: torch.nn.Module) -> bool:
    weights = [module.weight for module in _linear_maps(layers)]
    x86 = platform.machine().lower() in ("x86_64", "amd64") and torch.backends.mkldnn.is_available()
    plain = all(weight.is_cpu and weight.dtype is torch.float32 for weight in weights)
    return x86 and plain and sum(weight.nbytes for weight in weights) <= _MOST_BYTES


def install(layers: torch.nn.Module) -> None:
    for module in _linear_maps(layers):
        module.forward = Product(module.weight, module.bias, prepacks=True)  # type: ignore[method-assign, assignment]


def _linear_maps(layers: torch.nn.Module) -> list[torch.nn.Linear]:
    return [module for module in layers.modules() if type(module) is torch.nn.Linear]
