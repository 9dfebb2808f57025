"""Linear maps on a few rows at a time, which is most of a game's passes on a CPU.

PyTorch repacks a weight matrix in every call, and with few rows that costs more than the product. So frozen
weights are packed once, at the price of a second copy.
"""

import platform
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import linear

# Above this many rows, the ordinary product is faster.
_MOST_ROWS = 96
_MOST_BYTES = 2**30


def install(layers: torch.nn.Module) -> None:
    maps = [module for module in layers.modules() if type(module) is torch.nn.Linear]
    suits = all(module.weight.is_cpu and module.weight.dtype is torch.float32 for module in maps)
    x86 = platform.machine().lower() in ("x86_64", "amd64") and torch.backends.mkldnn.is_available()
    if suits and x86 and sum(module.weight.nbytes for module in maps) <= _MOST_BYTES:
        for module in maps:
            packed = torch.ops.mkldnn._reorder_linear_weight(module.weight, _MOST_ROWS // 2)
            module.forward = partial(_product, module.weight, packed, module.bias)  # type: ignore[method-assign]


def _product(weight: Tensor, packed: Tensor, bias: Tensor | None, rows: Tensor) -> Tensor:
    if torch.is_grad_enabled() or not 0 < rows.numel() <= _MOST_ROWS * rows.shape[-1]:
        return linear(rows, weight, bias)
    return torch.ops.mkldnn._linear_pointwise(rows, packed, bias, "none", [], "")
