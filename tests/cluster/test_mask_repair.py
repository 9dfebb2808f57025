"""Masked and free requests in vLLM's real batch, with our repair and without it."""

import random
import runpy

import pytest
import torch

from tests.support import ROOT

pytestmark = pytest.mark.cluster

VOCABULARY = range(10)


def wrongly_masked(swaps):
    """Requests come and go. A masked one lasts a step, or two when its prompt is cut into chunks."""
    from vllm.sampling_params import SamplingParams
    from vllm.v1.worker.gpu_input_batch import CachedRequestState, InputBatch

    dice = random.Random(0)
    batch = InputBatch(64, 32, 32, torch.device("cpu"), False, len(VOCABULARY), [16], [16])
    allowed, ends, wrong = {}, {}, set()
    for step in range(300):
        for name in [name for name, end in ends.items() if end == step]:
            batch.remove_request(name)
        for place in range(dice.randint(1, 2)):
            name, is_masked = f"{step}-{place}", dice.random() < 0.5
            allowed[name] = sorted(dice.sample(VOCABULARY, 2)) if is_masked else None
            ends[name] = step + (dice.randint(1, 2) if is_masked else dice.randint(5, 20))
            sampling = SamplingParams(allowed_token_ids=allowed[name])
            batch.add_request(CachedRequestState(name, [1, 2], [], sampling, None, ([1],), 0, []))
        batch.condense()
        if swaps:
            batch.swap_states(0, batch.num_reqs - 1)
        batch.refresh_metadata()
        masks = batch.sampling_metadata.allowed_token_ids_mask
        if masks is None:
            continue
        for name, mask in zip(batch.req_ids, masks, strict=True):
            if [token for token in VOCABULARY if not mask[token]] != (allowed[name] or list(VOCABULARY)):
                wrong.add(name)
    return wrong


@pytest.mark.parametrize("swaps", [False, True])
def test_each_request_keeps_its_own_mask(swaps, monkeypatch):
    from mafia_workflow.engines.vllm import mask_repair

    assert not wrongly_masked(swaps)
    if swaps:
        monkeypatch.setattr(mask_repair.InputBatch, "swap_states", mask_repair._vllms_swap_states)
    else:
        monkeypatch.setattr(mask_repair.InputBatch, "add_request", mask_repair._vllms_add_request)
    assert wrongly_masked(swaps), "vLLM has mended this, so the repair can go."


def test_another_version_of_vllm_is_not_patched(monkeypatch):
    monkeypatch.setattr("vllm.__version__", "0.32.0")
    with pytest.raises(ImportError, match=r"this is vLLM 0\.32\.0"):
        runpy.run_path(str(ROOT / "mafia_workflow/engines/vllm/mask_repair.py"))
