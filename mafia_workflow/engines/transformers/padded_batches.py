"""A decoder for any model that transformers can run: left-padded batches, with transformers' own cache."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from mafia_workflow.engines.transformers.decoder import Cursor
from mafia_workflow.engines.transformers.model import LoadedModel

# A batch's prompts, padding included, hold at most this many times `local.pass_tokens`.
_PREFILL_MICRO_BATCHES = 8


class PaddedBatches:
    """Each adapter has one batch at a time. New cursors wait until all of its replies have ended."""

    capacity = 2**31

    def __init__(self, model: LoadedModel) -> None:
        self._model = model
        self._batches: dict[str | None, _Batch] = {}

    def clear(self) -> None:
        self._batches.clear()

    def forget(self, adapter: str) -> None:
        self._batches.pop(adapter, None)

    def logits(self, adapter: str | None, cursors: Sequence[Cursor]) -> list[Tensor | None]:
        self._model.adapters.use(adapter)
        # Taken out while it runs, so that a batch which fails half way is not used again.
        batch = self._batches.pop(adapter, None)
        if batch and batch.can_go_on(set(cursors)):
            logits = batch.decode(set(cursors))
        else:
            batch = _Batch(self._model, self._as_many_as_fit(cursors))
            logits = batch.prefill()
        self._batches[adapter] = batch
        return [logits.get(cursor) for cursor in cursors]

    def _as_many_as_fit(self, cursors: Sequence[Cursor]) -> list[Cursor]:
        is_long = self._model.is_long(len(cursors[0].tokens))
        cursors = [cursor for cursor in cursors if self._model.is_long(len(cursor.tokens)) == is_long]
        width = max(len(cursor.tokens) for cursor in cursors)
        rows = _PREFILL_MICRO_BATCHES * self._model.micro_batch_tokens // width
        return list(cursors[: max(1, rows)])


class _Batch:
    def __init__(self, model: LoadedModel, cursors: list[Cursor]) -> None:
        self.cursors = cursors
        self._model = model
        self._cache: Any = None
        # How many of each row's tokens the model has seen.
        self._fed = [len(cursor.tokens) for cursor in cursors]
        width = max(self._fed)
        self._mask = self._tensor([[0] * (width - length) + [1] * length for length in self._fed])

    def can_go_on(self, running: set[Cursor]) -> bool:
        """A reply that has grown past LongRoPE's limit needs its whole history computed again."""
        lengths = [len(cursor.tokens) for cursor in self.cursors if cursor in running]
        return bool(lengths) and self._model.is_long(max(lengths)) == self._model.is_long(max(self._fed))

    def prefill(self) -> dict[Cursor, Tensor]:
        width = self._mask.shape[1]
        tokens = [[0] * (width - len(cursor.tokens)) + cursor.tokens for cursor in self.cursors]
        positions = (self._mask.cumsum(1) - 1).clamp(min=0)
        return self._forward(self._tensor(tokens), positions)

    def decode(self, running: set[Cursor]) -> dict[Cursor, Tensor]:
        """One more token of each row. A row whose reply has ended repeats its last, and its output is not read."""
        self._fed = [fed + (cursor in running) for cursor, fed in zip(self.cursors, self._fed, strict=True)]
        tokens = [[cursor.tokens[fed - 1]] for cursor, fed in zip(self.cursors, self._fed, strict=True)]
        self._mask = torch.nn.functional.pad(self._mask, (0, 1), value=1)
        return self._forward(self._tensor(tokens), self._tensor([[fed - 1] for fed in self._fed]))

    def _forward(self, tokens: Tensor, positions: Tensor) -> dict[Cursor, Tensor]:
        """The logits of each row that has caught up. Under `choice`, a row gains several forced tokens at once."""
        output = self._model.module(
            input_ids=tokens,
            attention_mask=self._mask,
            position_ids=positions,
            cache=self._cache,
            use_cache=True,
            logits_to_keep=1,
        )
        self._cache = output.cache
        rows = output.logits[:, -1].float().cpu()
        return {
            cursor: row if cursor.allowed is None else row[list(cursor.allowed)]
            for cursor, fed, row in zip(self.cursors, self._fed, rows, strict=True)
            if fed == len(cursor.tokens)
        }

    def _tensor(self, rows: list[list[int]]) -> Tensor:
        return torch.tensor(rows, device=self._model.device)
