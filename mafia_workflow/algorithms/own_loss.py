"""A user's policy loss, with checks of what it gives. Any fault of its own stops the run with its name."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from mafia_workflow import user_code
from mafia_workflow.algorithms.policy_losses import LossBatch
from mafia_workflow.errors import RunFailed


class OwnLoss:
    def __init__(self, name: str) -> None:
        self._name = name
        self._function = user_code.load(name)

    def __call__(self, batch: LossBatch) -> dict[str, Tensor]:
        # It gets copies, since the other terms are made from the same tensors.
        copies: dict[str, Any] = {name: each.clone() for name, each in vars(batch).items() if isinstance(each, Tensor)}
        # If the model's own output is not finite, the update is skipped, as with any loss.
        is_to_blame = bool(batch.logprobs.isfinite().all())
        for copy in copies.values():
            if copy.requires_grad and is_to_blame:
                copy.register_hook(self._check_gradient)
        with user_code.blamed(f"The loss {self._name}", passing=(torch.OutOfMemoryError, MemoryError)):
            given = self._function(replace(batch, **copies))
        values = dict(given) if isinstance(given, Mapping) else {"loss": given}
        self._check_loss(values.get("loss"), batch, is_to_blame)
        return {str(name): self._for_each_token(name, value, batch) for name, value in values.items()}

    def _check_loss(self, loss: Any, batch: LossBatch, is_to_blame: bool) -> None:
        if not isinstance(loss, Tensor) or loss.shape != batch.logprobs.shape:
            found = f"the shape {list(loss.shape)}" if isinstance(loss, Tensor) else f"a {type(loss).__name__}"
            raise self._fault(
                f"gave {found}. It must give a tensor with a value for each token, here {list(batch.logprobs.shape)}, "
                'or a dict with that under "loss". We take the mean'
            )
        if is_to_blame and not loss.isfinite().all():
            raise self._fault("gave a NaN or an infinite value")
        if batch.logprobs.requires_grad and not loss.requires_grad and loss.any():
            raise self._fault("gave values with no gradient. They must be computed from batch.logprobs")

    def _for_each_token(self, name: str, value: Any, batch: LossBatch) -> Tensor:
        try:
            values = torch.as_tensor(value, device=batch.logprobs.device).float().expand(batch.logprobs.shape)
        except (RuntimeError, TypeError, ValueError):
            raise self._fault(f"gave {name!r} to log, which must be one number, or one for each token") from None
        if name != "loss" and batch.logprobs.isfinite().all() and not values.isfinite().all():
            raise self._fault(f"gave {name!r} to log, which has a NaN or an infinite value")
        return values

    def _check_gradient(self, gradient: Tensor | None) -> None:
        if gradient is not None and not gradient.isfinite().all():
            raise self._fault("has a gradient with a NaN or an infinite value")

    def _fault(self, what: str) -> RunFailed:
        return RunFailed(f"The loss {self._name} {what}.")
