"""Runs inside vLLM's workers, and keeps each request's `allowed_token_ids` with that request.

vLLM 0.22.1 holds them in one mask, with a row for each request of the batch, and mixes up the rows as requests move.
"""

from typing import Any

import vllm
from vllm.v1.worker.gpu_input_batch import InputBatch

_REPAIRED_VERSION = "0.22.1"

if vllm.__version__.partition("+")[0] != _REPAIRED_VERSION:
    raise ImportError(
        f"mask_repair changes private parts of vLLM {_REPAIRED_VERSION}, and this is vLLM {vllm.__version__}. "
        f"Install {_REPAIRED_VERSION}, or start a server without --worker-extension-cls and give it as local.vllm_url."
    )

_vllms_add_request = InputBatch.add_request
_vllms_swap_states = InputBatch.swap_states


class MaskRepair:
    """For `--worker-extension-cls`, which makes each worker import this module."""


def _add_request(batch: Any, request: Any) -> int:
    """A request that moves leaves its mask behind, and would bind the next in that row (vllm-project/vllm#43894)."""
    row: int = _vllms_add_request(batch, request)
    masks = batch.allowed_token_ids_mask_cpu_tensor
    if masks is not None and request.req_id not in batch.has_allowed_token_ids:
        masks[row] = False
    return row


def _swap_states(batch: Any, first: int, second: int) -> None:
    """vLLM's swap leaves both rows with the second's mask (vllm-project/vllm#48419)."""
    masks = batch.allowed_token_ids_mask_cpu_tensor
    if masks is None:
        _vllms_swap_states(batch, first, second)
        return
    first_mask = masks[first].clone()
    _vllms_swap_states(batch, first, second)
    masks[second] = first_mask


InputBatch.add_request = _add_request
InputBatch.swap_states = _swap_states
