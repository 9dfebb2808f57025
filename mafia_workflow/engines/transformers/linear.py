"""Linear maps of the same input as one matrix product, with the LoRA adapter that is in use."""

from collections.abc import Sequence
from typing import Any

import torch
from peft.tuners.tuners_utils import BaseTunerLayer
from torch import Tensor
from torch.nn.functional import linear


class Linear:
    """The named maps of a module, with their outputs side by side."""

    def __init__(self, parent: Any, *names: str) -> None:
        self._parent = parent
        self._names = names
        maps = [_base(module) for module in self._modules()]
        self.widths = [each.out_features for each in maps]
        self._weight = _joined([each.weight for each in maps])
        self._bias = None if maps[0].bias is None else _joined([each.bias for each in maps])

    def __call__(self, rows: Tensor) -> Tensor:
        output = linear(rows, self._weight, self._bias)
        factors = [_lora_factors(module) for module in self._modules()]
        if not any(factors):
            return output
        # A map that the adapter leaves out has factors of rank 0.
        downs, ups = zip(
            *(
                pair or (rows.new_zeros(0, rows.shape[1]), rows.new_zeros(width, 0))
                for pair, width in zip(factors, self.widths, strict=True)
            ),
            strict=True,
        )
        down = torch.cat(downs).to(rows.dtype)
        up = torch.block_diag(*(each.to(rows.dtype) for each in ups))
        return output.addmm_(linear(rows, down), up.T)

    def _modules(self) -> list[Any]:
        """They are looked up each time, because PEFT replaces a map when the first adapter reaches it."""
        return [getattr(self._parent, name) for name in self._names]


def _base(module: Any) -> Any:
    return module.get_base_layer() if isinstance(module, BaseTunerLayer) else module


def _joined(parts: Sequence[Tensor]) -> Tensor:
    """The parts become views of the whole, so it takes no more memory."""
    if len(parts) == 1:
        return parts[0]
    whole = torch.cat(list(parts))
    for part, view in zip(parts, whole.split([len(part) for part in parts]), strict=True):
        part.data = view
    return whole


def _lora_factors(module: Any) -> tuple[Tensor, Tensor] | None:
    """A and the scaled B of the adapter in use, if it reaches this map."""
    for name in getattr(module, "active_adapters", ()):
        if name in module.lora_A:
            return module.lora_A[name].weight, module.lora_B[name].weight * module.scaling[name]
    return None
