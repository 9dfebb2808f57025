"""A stand-in for a card: the device `card`, whose tensors keep their values on the CPU.

As on CUDA, an operation that mixes its tensors with the CPU's is an error. It counts the transfers that would make a
card wait. PyTorch cannot forget a device, so this is imported only in a process of its own.
"""

from collections import Counter

import torch
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("card")
CARD, HOST = torch.device("card", 0), torch.device("cpu")
# How many `reads` and `uploads` there have been.
transfers = Counter()

aten = torch.ops.aten
# These take an index from the CPU.
_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
# The host needs values from the card to finish these.
_READING = {aten._local_scalar_dense, aten.is_nonzero, aten.equal, aten.allclose, aten.nonzero, aten.masked_select}
_READING |= {aten._unique2, aten.unique_dim, aten.unique_consecutive, aten.bincount}


class OnCard(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, contents):
        tensor = torch.Tensor._make_wrapper_subclass(
            cls, contents.shape, contents.stride(), contents.storage_offset(), dtype=contents.dtype, device=CARD
        )
        tensor.contents = contents
        return tensor

    def __repr__(self):
        return f"OnCard({self.contents})"

    def tolist(self):
        return self.cpu().tolist()

    def _take_over(self, other):
        torch.Tensor.data.__set__(self, other)
        self.contents = other.contents

    data = property(torch.Tensor.detach, _take_over)

    @classmethod
    def __torch_dispatch__(cls, function, types, arguments=(), options=None):
        options = options or {}
        goes_to_the_host = options.get("device") == HOST
        _check_and_count(function.overloadpacket, arguments, options)
        result = function(*tree_map(_on_the_host, arguments), **tree_map(_on_the_host, options))
        if goes_to_the_host:
            return result
        # An operation in place returns the very tensor that it was given.
        given = _tensors([arguments, options]) if function._schema.is_mutable else []
        changed = {id(_on_the_host(tensor)): tensor for tensor in given}
        return tree_map_only(
            torch.Tensor, lambda each: changed[id(each)] if id(each) in changed else OnCard(each), result
        )


def _tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _on_the_host(value):
    if isinstance(value, torch.device):
        return HOST
    return value.contents if isinstance(value, OnCard) else value


def _check_and_count(operation, arguments, options):
    # A number without dimensions may be on the CPU.
    strays = [tensor for tensor in _tensors([arguments, options]) if tensor.is_cpu and tensor.dim()]
    if operation is aten.copy_ and strays:
        transfers["reads" if arguments[0].is_cpu else "uploads"] += 1
        return
    if operation in _INDEXING and not arguments[0].is_cpu:
        indices = _tensors(arguments[1])
        transfers["uploads"] += sum(index.is_cpu for index in indices)
        transfers["reads"] += sum(index.dtype is torch.bool and not index.is_cpu for index in indices)
        strays = [tensor for tensor in strays if not any(tensor is index for index in indices)]
    if strays:
        raise RuntimeError(f"{operation} got tensors on the card and on the CPU.")
    transfers["reads"] += operation in _READING or (operation is aten._to_copy and options.get("device") == HOST)


def _upload(source, target, non_blocking=False):
    transfers["uploads"] += 1
    target.contents.copy_(source)
    return target


def _on_the_card(factory):
    return lambda *arguments, **options: OnCard(factory(*arguments, **{**options, "device": HOST}))


# What makes a tensor from nothing has no `OnCard` argument to dispatch on.
_library = torch.library.Library("aten", "IMPL")
_library.impl("_copy_from", _upload, "PrivateUse1")
_RANGES = aten.arange.default, aten.arange.start, aten.arange.start_step
for _factory in (aten.empty.memory_format, aten.empty_strided.default, aten.eye.default, *_RANGES):
    _library.impl(_factory, _on_the_card(_factory), "PrivateUse1")

# Gradient checkpointing asks a device for these.
torch.card.get_rng_state = lambda device=None: torch.empty(0)
torch.card.set_rng_state = lambda state, device=None: None
torch.card.device = lambda device: HOST
torch.card.get_amp_supported_dtype = lambda: [torch.bfloat16]
# The backward pass must stay in Python's thread, and `Module.to` must keep tied weights tied.
torch.autograd.set_multithreading_enabled(False)
torch.__future__.set_swap_module_params_on_conversion(True)
