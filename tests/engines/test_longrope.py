"""LongRoPE picks its frequencies by the longest sequence of a forward pass."""

import pytest
import torch
from transformers import AutoModelForCausalLM

from mafia_workflow.engines import idle_loop
from mafia_workflow.engines.interface import SamplingRequest
from mafia_workflow.rules import Side
from mafia_workflow.workflow.episode import together
from mafia_workflow.workflow.traces.sequences import Target, TokenSequence
from tests.tiny import build
from tests.training.lab import Lab, as_sample

LIMIT = 30


def test_each_token_is_sampled_and_trained_as_on_its_own_prefix_alone(tmp_path):
    rope = {"rope_type": "longrope", "rope_theta": 1e4, "factor": 8.0, "original_max_position_embeddings": LIMIT}
    rope |= {"short_factor": [1.0] * 4, "long_factor": [1.0, 4.0, 16.0, 40.0]}
    folder = build(tmp_path, "phi3", rope_parameters=rope, original_max_position_embeddings=LIMIT)
    lab, plain = Lab(folder, "model.temperature=1", nudge=False), AutoModelForCausalLM.from_pretrained(folder)
    # One stays short, one passes the limit as it replies, and one is long.
    requests = [SamplingRequest(list(range(length)), length, 1.0, 6, frozenset()) for length in (10, LIMIT - 3, 50)]
    samples = []
    for tokens in idle_loop.run(together(map(lab.worker.engine.generate, requests))):
        whole = tokens.prompt + tokens.reply
        targets = [
            Target(at, logprob, None, 0, False) for at, logprob in enumerate(tokens.logprobs, len(tokens.prompt))
        ]
        for target in targets:
            alone = plain(torch.tensor([whole[: target.position]])).logits[0, -1].log_softmax(-1)
            assert target.old_logprob == pytest.approx(alone[whole[target.position]].item(), abs=1e-4)
        samples.append(as_sample(TokenSequence("Bob", Side.TOWN, whole, targets), 1.0))
    assert lab.accumulate(samples)["logprob_gap"] < 1e-4
