"""What runs on each of the trainer's GPUs: Trinity's FSDP worker, with what our loop needs of it."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint
from trinity.trainer.verl.workers import TrinityActorRolloutRefWorker
from verl.single_controller.base.decorator import Dispatch, register
from verl.utils import attention_utils, npu_flash_attn_utils, torch_functional
from verl.workers.engine.fsdp import transformer_impl

from mafia_workflow.algorithms.loss_totals import LossTotals
from mafia_workflow.backbones.trinity.trainers import packed_attention, verl_reference
from mafia_workflow.checkpoint_format import Adapter
from mafia_workflow.engines.lora import saved_adapter

_on_every_rank = register(dispatch_mode=Dispatch.ONE_TO_ALL)
# Logits are taken to float32 this many rows at a time.
_ROWS = 1024


def pad_without_flash_attn() -> None:
    """Have verl pad and unpad batches with its own plain functions. It would import flash-attn for that."""
    plain = npu_flash_attn_utils
    functions = plain.index_first_axis, plain.pad_input, plain.rearrange, plain.unpad_input
    attention_utils._get_attention_functions = lambda: functions


def logprobs_in_chunks(logits: Tensor, labels: Tensor, inplace_backward: bool = True) -> Tensor:
    """The log-probability of each label: [tokens], from [tokens, vocabulary] logits.

    It stands in for verl's own, which without flash-attn is a Python loop over the tokens.
    """
    chunks = zip(logits.split(_ROWS), labels.split(_ROWS), strict=True)
    return torch.cat([checkpoint(_logprobs, *chunk, use_reentrant=False) for chunk in chunks])


def _logprobs(logits: Tensor, labels: Tensor) -> Tensor:
    return -torch.nn.functional.cross_entropy(logits.float(), labels, reduction="none")


def _forward_step(verls: Callable[..., Any], micro_batch: Any, **options: Any) -> tuple[Tensor, dict[str, Any]]:
    micro_batch["temperature"] = micro_batch["sample_temperature"]
    loss, output = verls(micro_batch, **options)
    # verl keeps each micro-batch's output until the step ends, and with it its graph (verl-project/verl#6698).
    output["model_output"] = {name: values.detach() for name, values in output["model_output"].items()}
    return loss, output


class VerlWorker(TrinityActorRolloutRefWorker):
    _swap: ExitStack

    @_on_every_rank
    def init_model(self) -> None:
        pad_without_flash_attn()
        if not torch_functional.FLAH_ATTN_CROSS_ENTROPY_LOSS_AVAILABLE:
            transformer_impl.logprobs_from_logits = logprobs_in_chunks
        torch.backends.cuda.enable_cudnn_sdp(False)  # It would build a plan for each new length of a packed row.
        torch.manual_seed(self.config.seed)  # A new adapter is drawn at random.
        super().init_model()
        for engine in (worker.engine for worker in (self.actor, self.ref) if worker):
            engine.forward_step = partial(_forward_step, engine.forward_step)
            if self.config.model.use_remove_padding and engine.module.config._attn_implementation == "sdpa":
                packed_attention.install(engine.module)

    def _maybe_patch_lora_fsdp2(self) -> None:
        """Trinity would cast the adapter, and so Adam's state, to bfloat16. That rounds most small updates away."""

    def _cache_state_dict_meta(self) -> None:
        """It gathers the whole model to list the tensors of a sync. An adapter is synced as a file."""
        if not self.config.model.lora_rank:
            super()._cache_state_dict_meta()

    @_on_every_rank
    def set_learning_rate(self, rate: float) -> None:
        """verl's own warm-up or decay, if it has one, still scales this."""
        engine = self.actor.engine
        scheduler = engine.lr_scheduler
        scheduler.base_lrs = [rate]
        engine.optimizer.param_groups[0]["lr"] = rate * scheduler.lr_lambdas[0](scheduler.last_epoch)

    @_on_every_rank
    def hold_updates(self, is_held: bool) -> None:
        """While they are held, verl computes a gradient and its norm, and steps neither optimiser nor schedule."""
        engine = self.actor.engine
        if is_held:
            self._optimiser_step = engine.optimizer.step
            engine.optimizer.step = engine.lr_scheduler.step = lambda: None
        else:
            engine.optimizer.step = self._optimiser_step
            del engine.lr_scheduler.step  # A scheduler's own attributes are pickled into checkpoints.

    @_on_every_rank
    def take_loss_totals(self) -> LossTotals:
        return self.actor.loss_fn.policy_loss_fn.step_loss.take_totals()

    @_on_every_rank
    def set_reference(self, checkpoint: str) -> None:
        """With LoRA, verl's reference is the actor with its adapter off. Otherwise it is a model of its own."""
        if self.config.model.lora_rank:
            engine = self.actor.engine
            shards = verl_reference.own_shards(engine.module, Path(checkpoint))
            engine.disable_adapter = partial(verl_reference.swapped_in, engine.module, shards)
        else:
            module = self.ref.engine.module
            verl_reference.copy_in(module, verl_reference.own_shards(module, Path(checkpoint)))

    @_on_every_rank
    def swap_adapter(self, folder: str | None) -> None:
        """Run with the adapter in this folder, until a call with None brings the trained one back."""
        if folder is None:
            self._swap.close()
            return
        module = self.actor.engine.module
        self._swap = ExitStack()
        self._swap.enter_context(verl_reference.swapped_in(module, verl_reference.own_shards(module, Path(folder))))

    @_on_every_rank
    def reset_optimiser(self) -> None:
        self.actor.engine.optimizer.state.clear()

    @_on_every_rank
    def adapter(self) -> Adapter | None:
        """Every rank takes part in gathering the shards, and the first returns them."""
        adapter = saved_adapter(self.actor.engine.module, "default", self.config.model.path)
        return adapter if self.rank == 0 else None

    @_on_every_rank
    def save_shards(self, folder: str, with_whole_model: bool) -> None:
        with self._save_hf_checkpoint_if_requested(with_whole_model):
            self.actor.save_checkpoint(folder)
