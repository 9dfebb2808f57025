"""What a user would otherwise write: `generate` on each call's whole history, and padded rows for the learner.

It is given every easy saving. Calls that wait together are batched, rows are sorted by length, logits are made
only for replies, and no agent or game time is counted. It is made to give the same replies as ours did. The learner
is timed twice: with a row for each call, and on our merged samples.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import groupby
from time import perf_counter
from typing import Any, TypeVar

import safetensors.torch
import torch
from peft import LoraConfig, get_peft_model, set_peft_model_state_dict
from torch import Tensor
from transformers import AutoModelForCausalLM

from mafia_workflow.algorithms.losses import StepLoss
from mafia_workflow.algorithms.samples import Sample
from mafia_workflow.algorithms.targets import Targets
from mafia_workflow.checkpoint_format import Adapter
from mafia_workflow.config import Config
from mafia_workflow.engines import pretrained
from mafia_workflow.engines.devices import pick_device
from mafia_workflow.engines.interface import Tokens
from mafia_workflow.training.schedules import hyperparameters_at
from mafia_workflow.workflow.episode import Episode

T = TypeVar("T")

_TRAINING_ROWS = 4


@dataclass(frozen=True)
class Cost:
    """Tokens include padding. Where only a share of them was timed, `seconds` is scaled up from that share."""

    seconds: float
    tokens: int
    share_timed: float


class Baseline:
    def __init__(self, config: Config, adapter: Adapter) -> None:
        self._config = config
        self._hyperparameters = hyperparameters_at(config, config.warm_steps + 1)
        self._device, dtype = pick_device(config.local)
        base = pretrained.load(AutoModelForCausalLM, config.model.path, dtype=dtype).to(self._device)
        options = json.loads(adapter.config) | {"inference_mode": False, "base_model_name_or_path": None}
        self._model = get_peft_model(base, LoraConfig.from_peft_type(**options)).eval()
        set_peft_model_state_dict(self._model, safetensors.torch.load(adapter.weights))
        # The largest difference between its log-probability of a sampled token and ours.
        self.logprob_gap = 0.0

    def play(self, episodes: Sequence[Episode], one_in: int) -> Cost:
        def size(batch: tuple[bool, list[Tokens]]) -> int:
            calls = batch[1]
            return len(calls) * (max(len(c.prompt) for c in calls) + max(len(c.reply) for c in calls) - 1)

        return self._timed(list(_waiting_together(episodes)), size, lambda batch: self._generate(*batch), one_in)

    def learn(self, rows: Sequence[Sample], one_in: int) -> Cost:
        rows = sorted(rows, key=lambda row: len(row.tokens))
        batches = [rows[start : start + _TRAINING_ROWS] for start in range(0, len(rows), _TRAINING_ROWS)]
        return self._timed(batches, lambda b: len(b) * len(b[-1].tokens), self._backward, one_in)

    def _timed(self, batches: list[T], size: Callable[[T], int], run: Callable[[T], None], one_in: int) -> Cost:
        # From the middle of each stretch, because batches grow longer as they go.
        chosen = batches[one_in // 2 :: one_in] or batches[:1]
        run(min(batches, key=size))  # First calls are slower, and ours are not counted either.
        began = perf_counter()
        for batch in chosen:
            run(batch)
        seconds, tokens = perf_counter() - began, sum(map(size, batches))
        share = sum(map(size, chosen)) / tokens
        return Cost(seconds / share, tokens, share)

    def _generate(self, trainable: bool, calls: list[Tokens]) -> None:
        inputs, longest = self._padded([call.prompt for call in calls]), max(len(call.reply) for call in calls)
        temperature = (
            self._config.model if trainable else self._config.frozen_sampling(is_same_model=True)
        ).temperature

        def as_we_sampled(ids: Tensor, logits: Tensor) -> Tensor:
            at, forced = ids.shape[1] - inputs["input_ids"].shape[1], torch.full_like(logits, -torch.inf)
            for row, call in enumerate(calls):
                forced[row, token := call.reply[min(at, len(call.reply) - 1)]] = 0
                if at < len(call.reply):
                    logprob = _logprob(logits[row] / temperature, token, call.allowed[at] if call.allowed else None)
                    self.logprob_gap = max(self.logprob_gap, abs(logprob.item() - call.logprobs[at]))
            return forced

        lengths = {"max_new_tokens": longest, "eos_token_id": None, "pad_token_id": 0}
        with nullcontext() if trainable else self._model.disable_adapter():
            self._model.generate(**inputs, **lengths, do_sample=False, logits_processor=[as_we_sampled])

    def _backward(self, rows: Sequence[Sample]) -> None:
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
        loss = StepLoss(self._hyperparameters)(Targets.of(rows, self._device), logprobs, None, None)
        loss.backward()
        loss.item()  # Waits for a GPU.

    def _padded(self, rows: Sequence[list[int]]) -> dict[str, Any]:
        width = max(map(len, rows))
        ids = [[0] * (width - len(row)) + row for row in rows]
        mask = [[0] * (width - len(row)) + [1] * len(row) for row in rows]
        return {
            "input_ids": torch.tensor(ids, device=self._device),
            "attention_mask": torch.tensor(mask, device=self._device),
        }


def _logprob(logits: Tensor, token: int, allowed: Sequence[int] | None) -> Tensor:
    return logits[token] - (logits[list(allowed)] if allowed else logits).logsumexp(0)


def _waiting_together(episodes: Sequence[Episode]) -> Iterator[tuple[bool, list[Tokens]]]:
    """The games move in step, and each turn gives one batch for the policy and one for the frozen seats."""
    batches: dict[tuple[int, bool], list[Tokens]] = defaultdict(list)
    for episode in episodes:
        for turn, (_, decisions) in enumerate(groupby((d for d in episode.decisions if d.call), lambda d: d.at)):
            for decision in decisions:
                if tokens := decision.call and decision.call.completion.tokens:
                    batches[turn, episode.is_trainable(decision.player)].append(tokens)
    return ((trainable, calls) for (_, trainable), calls in sorted(batches.items()))
