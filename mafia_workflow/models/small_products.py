"""Linear maps on a few rows at a time, which is most of a game's passes on a CPU.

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
    def __init__(self, weight: Tensor, bias: Tensor | None, packs: bool) -> None:
        self._weight, self._bias, self._packs = weight, bias, packs

    @cached_property
    def _packed(self) -> Tensor:
        return torch.ops.mkldnn._reorder_linear_weight(self._weight, _USUAL_ROWS)

    def __call__(self, rows: Tensor) -> Tensor:
        if self._packs and not torch.is_grad_enabled() and rows.shape[-2] in _ROWS:
            return torch.ops.mkldnn._linear_pointwise(rows, self._packed, self._bias, "none", [], "")
        return linear(rows, self._weight, self._bias)


def install(layers: torch.nn.Module) -> bool:
    """Whether these layers' weights suit packing."""
    maps = [module for module in layers.modules() if type(module) is torch.nn.Linear]
    suits = all(module.weight.is_cpu and module.weight.dtype is torch.float32 for module in maps)
    x86 = platform.machine().lower() in ("x86_64", "amd64") and torch.backends.mkldnn.is_available()
    if packs := suits and x86 and sum(module.weight.nbytes for module in maps) <= _MOST_BYTES:
        for module in maps:
            module.forward = Product(module.weight, module.bias, packs)  # type: ignore[method-assign, assignment]
    return packs
