"""The private names of Trinity's and verl's that we override or call. Overriding a name that has moved is silent."""

import inspect
import pkgutil

import pytest

pytestmark = pytest.mark.cluster

TRAINER = "trinity.trainer.verl.trainer:VERLTrainer"
WORKER = "trinity.trainer.verl.workers:TrinityActorRolloutRefWorker"


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (TRAINER, "_init_workers"),
        (TRAINER, "_load_checkpoint"),
        (WORKER, "_maybe_patch_lora_fsdp2"),
        (WORKER, "_cache_state_dict_meta"),
        (WORKER, "_save_hf_checkpoint_if_requested"),
        ("verl.utils.attention_utils", "_get_attention_functions"),
        ("trinity.common.models.tinker_model:TinkerModel", "_generate_internal"),
    ],
)
def test_the_library_still_has_the_name_and_calls_it(owner, name):
    source = inspect.getsource(pkgutil.resolve_name(owner))
    assert f"def {name}(" in source
    assert source.count(f"{name}(") > 1


def test_our_logprobs_are_verls_own_in_value_and_gradient():
    import torch
    from verl.utils import torch_functional
    from verl.workers.engine.fsdp import transformer_impl

    from mafia_workflow.backbones.trinity.trainers.verl_worker import logprobs_in_chunks

    assert transformer_impl.logprobs_from_logits is torch_functional.logprobs_from_logits
    logits, labels = torch.randn(1500, 16, requires_grad=True), torch.randint(16, (1500,))
    ours, theirs = logprobs_in_chunks(logits, labels), torch_functional.logprobs_from_logits(logits, labels)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(each.sum(), logits) for each in (ours, theirs)))
