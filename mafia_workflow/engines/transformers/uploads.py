"""Sending small arrays to a device. Each upload makes a card wait, so a micro-batch's go together."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor


def uploaded(arrays: Sequence[ArrayLike], dtype: torch.dtype, device: torch.device) -> list[Tensor]:
    """The arrays as tensors of the same shapes, in one upload."""
    parts = [torch.as_tensor(np.asarray(array), dtype=dtype) for array in arrays]
    whole = torch.cat([part.flatten() for part in parts]).to(device)
    pieces = whole.split([part.numel() for part in parts])
    return [piece.view(part.shape) for piece, part in zip(pieces, parts, strict=True)]
