"""One base model in this process. The engine and the learner may both run it, each with adapters of its own."""

import gc
import logging
import os
import re
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import torch
from torch.utils.checkpoint import checkpoint
from transformers import AutoModelForCausalLM

from mafia_workflow.config.schema import Local
from mafia_workflow.engines import pretrained
from mafia_workflow.engines.devices import pick_device
from mafia_workflow.engines.families import refuse_unsupported
from mafia_workflow.engines.transformers.adapters import Adapters
from mafia_workflow.engines.transformers.tree_forward import tree_forward
from mafia_workflow.errors import BadInput, RunFailed

log = logging.getLogger(__name__)

# The CPU and MPS allocators raise a plain RuntimeError.
_NO_MEMORY = re.compile("out of memory|can't allocate memory|not enough memory")
_SMALLEST_MICRO_BATCH = 32

T = TypeVar("T")


class LoadedModel:
    def __init__(self, path: str, settings: Local) -> None:
        refuse_unsupported(path, on_vllm=False)
        self.path = path
        self.settings = settings
        self.micro_batch_tokens = settings.pass_tokens
        self.device, self.dtype = pick_device(pretrained.keeping_merges(settings, [path]))
        if settings.deterministic and self.device.type == "cuda":
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
            torch.use_deterministic_algorithms(True)
        # On an H100, PyTorch prefers cuDNN's attention, which builds a plan for each new shape. Ours seldom recur.
        torch.backends.cuda.enable_cudnn_sdp(False)
        self.module = pretrained.load(AutoModelForCausalLM, path, dtype=self.dtype, use_safetensors=True)
        if getattr(self.module, "peft_config", None):
            raise BadInput(f"'{path}' is an adapter. Download it, and give its folder.")
        self.module.to(self.device).eval().requires_grad_(False)
        self.config = self.module.config.get_text_config()
        self.longrope_limit = pretrained.longrope_limit(self.config)
        self.adapters = Adapters(self.module, path)
        # None where transformers' own forward pass runs the model.
        self.tree_forward = tree_forward(self.module, self.adapters, path) if settings.share_prefixes else None

    def is_long(self, length: int) -> bool:
        """LongRoPE picks its frequencies for a whole forward pass, so long and short sequences cannot share one."""
        return self.longrope_limit is not None and length > self.longrope_limit

    def checkpoint_layers(self) -> None:
        """Recompute each decoder layer in the backward pass, instead of keeping its activations.

        transformers' own switch needs training mode, which would also turn dropout on.
        """
        if self.tree_forward:
            self.tree_forward.layers = [partial(_checkpointed, layer) for layer in self.tree_forward.layers]
        for layer in self.adapters.decoder_layers:
            layer.forward = partial(_checkpointed, layer.forward)

    def within_memory(self, work: Callable[[], T]) -> T:
        """Do work that can be done again. Each time that memory runs out, micro-batches become half as large."""
        while True:
            try:
                return work()
            except (MemoryError, RuntimeError) as error:
                if not _is_out_of_memory(error):
                    raise
            if self.micro_batch_tokens <= _SMALLEST_MICRO_BATCH:
                raise RunFailed(
                    "Memory ran out, even in the smallest micro-batches. Set local.gradient_checkpointing, or lower "
                    "local.cache_mb or context_tokens. Beside vLLM, turn local.overlap off so that it can sleep."
                )
            self.micro_batch_tokens //= 2
            log.warning("Memory ran out. Micro-batches now hold %d tokens.", self.micro_batch_tokens)
            gc.collect()
            torch.cuda.empty_cache()


def _checkpointed(forward: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    if not torch.is_grad_enabled():
        return forward(*arguments, **options)
    return checkpoint(forward, *arguments, use_reentrant=False, **options)


def _is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or bool(_NO_MEMORY.search(str(error)))
