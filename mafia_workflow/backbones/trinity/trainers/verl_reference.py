"""Putting a checkpoint's weights into a model that FSDP has sharded, as the reference of the KL term."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor
from torch.distributed.fsdp import FSDPModule
from torch.distributed.tensor import distribute_tensor


def own_shards(module: Any, checkpoint: Path) -> dict[str, Tensor]:
    """This rank's part of each weight that the checkpoint has, by the name of its parameter."""
    # PEFT saves an adapter's weights without the adapter's name.
    parameters = {name.replace(".default.", "."): (name, each) for name, each in _sharded(module).items()}
    shards = {}
    for file in checkpoint.glob("*.safetensors"):
        with safe_open(file, "pt") as saved:
            # A weight that is tied to another may have been saved under both names.
            for key in parameters.keys() & saved.keys():
                name, parameter = parameters[key]
                layout = parameter.device_mesh, parameter.placements
                shards[name] = distribute_tensor(saved.get_tensor(key), *layout, src_data_rank=None).to_local().cpu()
    has_adapter = any(".lora_" in key for key in parameters)
    missing = [name for name, _ in parameters.values() if name not in shards and (".lora_" in name or not has_adapter)]
    if missing:
        raise RuntimeError(f"{checkpoint} has no weight for {missing[0]}. Set algorithm.kl_reference=base.")
    return shards


@torch.no_grad()
def copy_in(module: Any, shards: Mapping[str, Tensor]) -> None:
    parameters = _sharded(module)
    for name, shard in shards.items():
        parameters[name].to_local().copy_(shard)


@contextmanager
def swapped_in(module: Any, shards: Mapping[str, Tensor]) -> Iterator[None]:
    parameters = _sharded(module)
    trained = {name: parameters[name].to_local().detach().clone() for name in shards}
    copy_in(module, shards)
    try:
        yield
    finally:
        copy_in(module, trained)


def _sharded(module: Any) -> dict[str, Any]:
    """FSDP may still hold whole copies from the last forward pass, which a change to the shards would miss."""
    for part in module.modules():
        if isinstance(part, FSDPModule):
            part.reshard()
    return dict(module.named_parameters())
