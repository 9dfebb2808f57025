"""The learner that a user would otherwise write: transformers and PEFT, on padded rows of our merged samples.

It is given every easy saving. Rows are sorted by length, and logits are made only for replies.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import safetensors.torch
import torch
from peft import LoraConfig, get_peft_model, set_peft_model_state_dict
from transformers import AutoModelForCausalLM

from mafia_workflow.algorithms.losses import StepLoss
from mafia_workflow.algorithms.samples import Sample
from mafia_workflow.algorithms.targets import Targets
from mafia_workflow.checkpoint_format import Adapter
from mafia_workflow.config import Config
from mafia_workflow.engines import pretrained
from mafia_workflow.engines.devices import pick_device
from mafia_workflow.training.schedules import hyperparameters_at

_TRAINING_ROWS = 4


@dataclass(frozen=True)
class Cost:
    seconds: float
    # With the padding.
    tokens: int
    # The largest difference between its log-probability of a sampled token and our engine's.
    logprob_gap: float


class Baseline:
    def __init__(self, config: Config, adapter: Adapter) -> None:
        self._config = config
        self._hyperparameters = hyperparameters_at(config, config.warm_steps + 1)
        self._device, dtype = pick_device(config.local)
        base = pretrained.load(AutoModelForCausalLM, config.model.path, dtype=dtype).to(self._device)
        options = json.loads(adapter.config) | {"inference_mode": False, "base_model_name_or_path": None}
        self._model = get_peft_model(base, LoraConfig.from_peft_type(**options)).eval()
        set_peft_model_state_dict(self._model, safetensors.torch.load(adapter.weights))

    def learn(self, rows: Sequence[Sample]) -> Cost:
        rows = sorted(rows, key=lambda row: len(row.tokens))
        batches = [rows[start : start + _TRAINING_ROWS] for start in range(0, len(rows), _TRAINING_ROWS)]
        self._backward(batches[0])  # First calls are slower, and ours are not counted either.
        began = perf_counter()
        gaps = [self._backward(batch) for batch in batches]
        return Cost(perf_counter() - began, sum(len(batch) * len(batch[-1].tokens) for batch in batches), max(gaps))

    def _backward(self, rows: Sequence[Sample]) -> float:
        """Returns the largest gap, which waits for a GPU."""
        inputs = self._padded([row.tokens for row in rows])
        positions = (inputs["attention_mask"].cumsum(1) - 1).clamp(min=0)
        body = self._model.get_decoder()
        hidden = body(**inputs, position_ids=positions, use_cache=False).last_hidden_state
        # Rows are padded on the left, so a place is counted from the end.
        places = [(n, t.position - len(row.tokens) - 1) for n, row in enumerate(rows) for t in row.targets]
        head = self._model.get_output_embeddings()
        logits = head(hidden[tuple(zip(*places, strict=True))]).float() / self._config.model.temperature
        mask = torch.zeros_like(logits)
        for place, target in enumerate(target for row in rows for target in row.targets):
            if target.allowed:
                mask[place] = -torch.inf
                mask[place, list(target.allowed)] = 0
        tokens = torch.tensor([row.tokens[t.position] for row in rows for t in row.targets], device=self._device)
        logprobs = -torch.nn.functional.cross_entropy(logits + mask, tokens, reduction="none")
        loss = StepLoss(self._hyperparameters)
        loss(Targets.of(rows, self._device), logprobs, None, None).backward()
        return loss.take_totals().largest_gap

    def _padded(self, rows: Sequence[list[int]]) -> dict[str, Any]:
        width = max(map(len, rows))
        ids = [[0] * (width - len(row)) + row for row in rows]
        mask = [[0] * (width - len(row)) + [1] * len(row) for row in rows]
        return {
            "input_ids": torch.tensor(ids, device=self._device),
            "attention_mask": torch.tensor(mask, device=self._device),
        }
