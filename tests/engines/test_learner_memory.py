"""The learner's peak memory for each GPU config, at its model's real shape. The tensors are on the `meta` device."""

import weakref

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from transformers import AutoModelForCausalLM, Qwen3Config

from mafia_workflow.algorithms.losses import StepLoss
from mafia_workflow.algorithms.samples import Sample, step_samples
from mafia_workflow.backbones.local.learner import Learner
from mafia_workflow.backbones.local.packing import pack
from mafia_workflow.config import load_config
from mafia_workflow.engines.transformers import model as loading
from mafia_workflow.engines.transformers import tree_attention
from mafia_workflow.engines.transformers.tree_forward import TreeForward
from mafia_workflow.engines.vllm.memory import Footprint
from mafia_workflow.rules import Side
from mafia_workflow.training.schedules import hyperparameters_at
from mafia_workflow.workflow.traces.sequences import Target
from tests.support import ROOT

pytestmark = pytest.mark.slow

# Hidden width, intermediate width, layers and heads.
SHAPES = {"Qwen/Qwen3-4B-Instruct-2507": (2560, 9728, 36, 32), "Qwen/Qwen3-1.7B": (2048, 6144, 28, 16)}
GPU_CONFIGS = sorted(path.stem for path in (ROOT / "configs").glob("gpu*.yaml"))
# What PyTorch's allocator reserves, over what is allocated.
FRAGMENTATION = 1.1


def real_shape(config, folder):
    hidden, intermediate, layers, heads = SHAPES[config.model.path]
    shape = {"hidden_size": hidden, "intermediate_size": intermediate, "num_hidden_layers": layers}
    shape |= {"num_attention_heads": heads, "num_key_value_heads": 8, "head_dim": 128, "tie_word_embeddings": True}
    model_config = Qwen3Config(**shape)
    model_config.save_pretrained(folder)
    return model_config


class PeakMemory(TorchDispatchMode):
    """It counts the bytes of the meta tensors that are made within it, for as long as they live."""

    def __init__(self, weights):
        super().__init__()
        self.peak = self._now = 0
        self._known = weakref.WeakSet(weight.untyped_storage() for weight in weights)

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        if function is torch.ops.aten._local_scalar_dense.default and arguments[0].is_meta:
            return True  # transformers asks whether a row holds one sequence.
        result = function(*arguments, **options or {})
        for tensor in tree_leaves(result):
            if isinstance(tensor, torch.Tensor) and tensor.is_meta:
                self._count(tensor.untyped_storage())
        return result

    def _count(self, storage):
        if storage not in self._known:
            self._known.add(storage)
            self._now += storage.nbytes()
            self.peak = max(self.peak, self._now)
            weakref.finalize(storage, self._free, storage.nbytes())

    def _free(self, size):
        self._now -= size


def fused_attention(query, key, value, attn_mask=None, dropout_p=0.0, is_causal=False, scale=None, enable_gqa=False):
    """A card's kernel. On `meta`, PyTorch would choose the plain one, which keeps every score."""
    key, value = (
        each.repeat_interleave(query.shape[1] // key.shape[1], 1) if enable_gqa else each for each in (key, value)
    )
    mask = None if attn_mask is None else attn_mask.expand(*query.shape[:3], key.shape[2])
    return torch.ops.aten._scaled_dot_product_efficient_attention(query, key, value, mask, True, 0.0, is_causal)[0]


def heaviest_step(config):
    """Chats that fill the context, half of each trained. One stands alone, and the others need a shared prefix."""
    longest, budget = config.model.context_tokens, config.local.pass_tokens
    shared = min(budget, longest - 1024)
    targets = [Target(at, -1.0, None, 0, rejected=False) for at in range(1, longest, 2)]
    endings = (2, 3) if longest > budget else (2, 3, 4)
    chats = [[0] * longest, *([1] * shared + [ending] * (longest - shared) for ending in endings)]
    samples = step_samples([[Sample("Bob", Side.TOWN, chat, targets, 1.0)] for chat in chats], False)
    assert [group.shared_prefix.size for group in pack(samples, budget)] == [shared]
    return samples


@pytest.mark.parametrize(("name", "shares"), [*((name, True) for name in GPU_CONFIGS), ("gpu", False)])
def test_the_learners_peak_is_under_its_cap(name, shares, tmp_path, monkeypatch):
    config = load_config(ROOT / f"configs/{name}.yaml", [f"local.share_prefixes={shares}"])
    with torch.device("meta"):
        module = AutoModelForCausalLM.from_config(real_shape(config, tmp_path), dtype=torch.bfloat16)
    estimate = Footprint.of(str(tmp_path), torch.bfloat16).update(config)
    monkeypatch.setattr(loading, "pick_device", lambda _: (torch.device("meta"), torch.bfloat16))
    monkeypatch.setattr(loading.pretrained, "load", lambda *_, **__: module)
    monkeypatch.setattr(loading, "refuse_unsupported", lambda *_, **__: None)
    monkeypatch.setattr(loading, "tree_forward", lambda module, adapters, _: TreeForward(module, adapters))
    monkeypatch.setattr(tree_attention, "scaled_dot_product_attention", fused_attention)
    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", fused_attention)
    learner = Learner(loading.LoadedModel(str(tmp_path), config.local), config)

    samples = heaviest_step(config)
    with PeakMemory(module.parameters()) as memory:
        learner._backward(samples, StepLoss(hyperparameters_at(config, 1)))
    assert estimate / 3 < FRAGMENTATION * memory.peak < estimate
