"""Stand-ins for the CUDA calls that a CPU lacks. Python imports this in every process that has it on PYTHONPATH.

All of Trinity's, verl's and vLLM's own logic still runs. Each stand-in goes in as its library is imported.
"""

from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace

from wrapt import when_imported


def nothing(*arguments, **options):
    pass


@when_imported("verl.utils.device")
def cuda_queries(_):
    import torch

    torch.cuda.get_device_capability = lambda *_: (9, 0)  # An H100's, on which only the first rank reads weights.
    torch.cuda.synchronize = nothing
    torch.cpu.empty_cache = nothing
    torch.cpu.mem_get_info = lambda *_: (2**33, 2**33)
    torch.cpu.get_device_name = lambda *_: "CPU"
    for name in ("memory_allocated", "memory_reserved", "max_memory_allocated", "max_memory_reserved"):
        setattr(torch.cpu, name, lambda *_: 0)


@when_imported("verl.utils.distributed")
def gloo_for_nccl(module):
    import torch.distributed as distributed

    init, all_reduce = distributed.init_process_group, distributed.all_reduce

    def all_reduce_with_average(tensor, op=distributed.ReduceOp.SUM, group=None, **options):
        if op != distributed.ReduceOp.AVG:
            return all_reduce(tensor, op, group, **options)
        all_reduce(tensor, distributed.ReduceOp.SUM, group)
        tensor /= distributed.get_world_size(group)
        return None

    distributed.init_process_group = lambda backend=None, **options: init("gloo", **options)
    distributed.all_reduce = all_reduce_with_average
    module.set_numa_affinity = nothing


@when_imported("verl.workers.engine.fsdp.transformer_impl")
def fsdp_on_the_cpu(module):
    module.EngineRegistry.register("language_model", ["fsdp", "fsdp2"], "cpu")(module.FSDPEngineWithLMHead)
    offload = module.CPUOffloadPolicy
    module.CPUOffloadPolicy = lambda pin_memory: offload(pin_memory=False)


@when_imported("vllm.platforms")
def the_cpu_build(module):
    """It lies over the CUDA build, whose version vLLM would read."""
    module.vllm_version_matches_substr = lambda text: text == "cpu"


@when_imported("vllm.platforms.cpu")
def one_process_for_one_device(module):
    """As on a GPU. The CPU build would start a second process, only to bind its threads."""
    update = module.CpuPlatform.check_and_update_config

    def keep_the_executor(config):
        executor = config.parallel_config.distributed_executor_backend
        update(config)
        config.parallel_config.distributed_executor_backend = executor

    module.CpuPlatform.check_and_update_config = staticmethod(keep_the_executor)


@when_imported("vllm.utils.torch_utils")
def no_pinned_memory(module):
    module.async_tensor_h2d = partial(module.async_tensor_h2d, pin_memory=False)


@when_imported("trinity.common.models.vllm_worker")
def trinitys_worker_on_the_cpu(module):
    import torch
    from vllm.v1.worker.cpu_worker import CPUWorker

    class WorkerWithDevice(CPUWorker):
        def init_device(self):
            super().init_device()
            self.device = torch.device("cpu")

    module.TrinityGPUWorker.__bases__ = (WorkerWithDevice,)


class StoreBroadcast:
    """For NCCL: the tensor goes through the store in which the ranks met."""

    def __init__(self, group, device):
        self.group, self.rank, self.world_size = group, group.rank, group.world_size

    def broadcast(self, tensor, src, stream=None):
        import torch

        sent = self.group.broadcast_obj(tensor.detach().numpy() if self.rank == src else None, src)
        tensor.copy_(torch.from_numpy(sent))


@when_imported("vllm.distributed.weight_transfer.packed_tensor")
def weight_transfer_on_the_cpu(_):
    import torch
    from vllm.distributed.device_communicators import pynccl

    def on_the_cpu(function):
        def call(*arguments, **options):
            return function(*arguments, **options | ({"device": "cpu"} if options.get("device") == "cuda" else {}))

        return call

    pynccl.PyNcclCommunicator = StoreBroadcast
    torch.empty, torch.Tensor.to = on_the_cpu(torch.empty), on_the_cpu(torch.Tensor.to)
    torch.cuda.Stream.__new__ = lambda *_: SimpleNamespace(synchronize=nothing)
    torch.cuda.current_stream = torch.cuda.Stream
    torch.cuda.stream = nullcontext
    torch.cuda.synchronize = torch.accelerator.synchronize = nothing
    torch.accelerator.current_device_index = lambda: 0
