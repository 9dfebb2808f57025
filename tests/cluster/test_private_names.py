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
