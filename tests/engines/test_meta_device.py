"""The engine and the learner on the `meta` device, where a tensor that was made on the CPU is an error, as on a GPU.

It holds no values, so whatever is read back from it is stood in for.
"""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from mafia_workflow.algorithms.losses import StepLoss
from mafia_workflow.backbones.local.learner import Learner
from mafia_workflow.config.schema import Sampling
from mafia_workflow.engines.pretrained import chat_template
from mafia_workflow.engines.templated import TemplatedModel
from mafia_workflow.engines.transformers.engine import TransformersEngine
from mafia_workflow.engines.transformers.model import LoadedModel
from mafia_workflow.engines.transformers.tree_forward import TreeForward
from tests import plain_loss
from tests.engines.test_transformers import complete, query
from tests.training.lab import CHAT, TEXT, Lab

aten = torch.ops.aten
# CUDA takes these with an index on the CPU.
INDEXING = aten.index.Tensor, aten.index_put_.default, aten.index_put.default, aten._index_put_impl_.default


class LikeAGpu(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        options = options or {}
        tensors = [each for each in tree_leaves([arguments, options]) if isinstance(each, torch.Tensor)]
        is_on_meta = [each.is_meta for each in tensors if each.dim() or each.is_meta]
        if function is aten._to_copy.default and arguments[0].is_meta and options.get("device") == torch.device("cpu"):
            return torch.zeros(arguments[0].shape, dtype=options.get("dtype") or arguments[0].dtype)
        if function is aten._local_scalar_dense.default and arguments[0].is_meta:
            return 0.0 if arguments[0].is_floating_point() else 0
        is_indexed = function in INDEXING and arguments[0].is_meta
        if len(set(is_on_meta)) > 1 and function is not aten.copy_.default and not is_indexed:
            raise RuntimeError(f"{function} has tensors on the CPU and on the device.")
        return function(*arguments, **options)


def on_meta(path, config):
    """It is loaded and checked on the CPU, since the check needs values."""
    model = LoadedModel(path, config.local)
    model.module.to("meta")
    model.device = torch.device("meta")
    model.tree_forward = TreeForward(model.module, model.adapters)
    return model


def test_the_check_notices_a_tensor_on_the_cpu():
    with LikeAGpu(), pytest.raises(RuntimeError, match="on the CPU and on the device"):
        torch.ones(2, 2, device="meta").gather(1, torch.zeros(2, 1, dtype=torch.long))


@pytest.mark.parametrize("choices", [None, ("Alice", "I suspect Bob")])
def test_the_engine_makes_no_tensor_on_the_cpu(tiny, choices):
    lab = Lab(tiny(), "lora.top_layers=1")
    engine = TransformersEngine(on_meta(tiny(), lab.plan.config))
    engine.model.adapters.create("mine", lab.plan.config.lora, seed=0)
    sampling = Sampling(max_reply_tokens=3)
    model = TemplatedModel(engine, chat_template(tiny(), sampling, 4096), sampling, "mine")
    with LikeAGpu():
        completions = complete(model, [query(f"Seat {n}.", n, choices) for n in range(3)])
    assert all(each.tokens.reply for each in completions) and engine.frozen_cache.hidden.is_meta


@pytest.mark.parametrize("loss", ["ppo", "gspo"])
def test_the_learner_makes_no_tensor_on_the_cpu(tiny, loss):
    settings = ["lora.top_layers=1", "local.pass_tokens=900", "workflow_args.answer=choice", f"algorithm.loss={loss}"]
    lab = Lab(tiny(), *TEXT, CHAT, *plain_loss.SETTINGS, *settings)
    batch = plain_loss.mixed_step(lab)
    learner = Learner(on_meta(tiny(), lab.plan.config), lab.plan.config)
    with LikeAGpu():
        learner.accumulate(batch, StepLoss(lab.hyperparameters))
    assert all(weight.grad.is_meta for weight in learner.weights)
