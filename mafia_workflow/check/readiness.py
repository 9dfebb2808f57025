"""Whether a run can start: its device, driver, compiler, models, memory, disk and endpoints."""

import logging
import os
import shutil
import sysconfig
from importlib.util import find_spec
from pathlib import Path

import psutil
import torch
from huggingface_hub.constants import HF_HUB_CACHE

from mafia_workflow import ray_cluster
from mafia_workflow.backbones.trinity.settings import preflight
from mafia_workflow.backbones.trinity.settings.budget import Budget
from mafia_workflow.backbones.trinity.settings.translation import translate
from mafia_workflow.check.endpoints import check_endpoints
from mafia_workflow.check.sizes import GB, Sizes, base_model_of
from mafia_workflow.config import Config
from mafia_workflow.engines import pretrained
from mafia_workflow.engines.devices import nvidia_driver, pick_device, why_no_cuda
from mafia_workflow.engines.families import refuse_unsupported
from mafia_workflow.engines.selection import uses_vllm
from mafia_workflow.errors import BadInput, RunFailed
from mafia_workflow.training.plan import Plan
from mafia_workflow.training.starting_point import starting_player

log = logging.getLogger(__name__)


def check_readiness(plan: Plan, can_wait: bool = False) -> Sizes:
    """Raises the first problem that would stop the run, with its remedy."""
    is_on_this_machine = _runs_on_this_machine(plan)
    if plan.config.backbone == "trinity":
        _check_trinity(plan)
    if is_on_this_machine:
        _check_device(plan)
    check_endpoints(plan, can_wait)
    _check_models(plan)
    sizes = Sizes.of(plan)
    if is_on_this_machine:
        _check_memory(plan, sizes)
    _check_disk(plan, sizes)
    return sizes


def _runs_on_this_machine(plan: Plan) -> bool:
    """On a Ray cluster, the models may run on other nodes. Each worker then checks its own device."""
    local = plan.config.local
    if plan.config.backbone == "trinity":
        return False
    may_use_vllm = local.vllm_url or local.engine == "vllm" or (local.engine == "auto" and find_spec("vllm"))
    return bool(may_use_vllm) or ray_cluster.running_address() is None


def _check_trinity(plan: Plan) -> None:
    """Ray counts its GPUs, since this node need not have one."""
    budget = Budget.of(translate(plan))
    preflight.before_joining(plan.config)
    with ray_cluster.connect(log_to_driver=False):
        preflight.after_joining(budget)
    if not plan.config.cluster.tinker and nvidia_driver():
        if not torch.cuda.is_available():
            raise BadInput(f"PyTorch finds no GPU on this node. {why_no_cuda()}")
        _check_compiler()


def _check_device(plan: Plan) -> None:
    local = plan.config.local
    device, _ = pick_device(local)
    if local.device == "auto" and device.type == "cpu" and nvidia_driver():
        log.warning("This machine has a GPU that PyTorch cannot use, so the run is on the CPU. %s", why_no_cuda())
    if uses_vllm(local) and not local.vllm_url:
        if not find_spec("vllm"):
            raise BadInput('local.engine: vLLM is not installed. Run: pip install -e ".[gpu]"')
        if device.type == "cuda":
            _check_compiler()


def _check_compiler() -> None:
    """Triton builds a small C module for its kernels when it first runs."""
    if not (os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")):
        raise BadInput("vLLM's Triton kernels need a C compiler. Install gcc, or name a compiler in $CC.")
    if not Path(sysconfig.get_path("include"), "Python.h").is_file():
        raise BadInput("vLLM's Triton kernels need Python's headers. Install them: on Debian, they are python3-dev.")


def _check_models(plan: Plan) -> None:
    for spec in (plan.players.policy, *plan.players.frozen):
        if spec.kind not in ("provided", "local"):
            continue
        path = base_model_of(spec, plan)
        refuse_unsupported(path, on_vllm=_samples_on_our_vllm(plan.config))
        source = spec if path == spec.model else starting_player(plan.config)
        pretrained.load_tokenizer(path, source.tokenizer_folder)
        sampling = spec.sampling
        if sampling.context_tokens and sampling.context_tokens <= sampling.max_reply_tokens:
            raise BadInput(
                f"context_tokens ({sampling.context_tokens}) of {path} leaves no room for a prompt. "
                f"Raise it above max_reply_tokens ({sampling.max_reply_tokens})."
            )


def _samples_on_our_vllm(config: Config) -> bool:
    if config.backbone == "trinity":
        return not config.cluster.tinker
    return uses_vllm(config.local) and not config.local.vllm_url


def _check_memory(plan: Plan, sizes: Sizes) -> None:
    """Only the weights are counted, so what is refused could never run."""
    local = plan.config.local
    device, dtype = pick_device(local)
    parameters = sum(sizes.parameters.values())
    if uses_vllm(local):
        # The learner has a copy of its own. A given server holds its model elsewhere.
        parameters = sizes.policy_parameters + (0 if local.vllm_url else parameters)
    needed = parameters * dtype.itemsize
    if device.type == "cuda":
        where, total = "the GPU", torch.cuda.get_device_properties(0).total_memory
    else:
        where, total = "this machine", psutil.virtual_memory().total
    if needed > total:
        remedy = ", or set local.dtype=bfloat16" if dtype is torch.float32 else ""
        raise BadInput(
            f"The weights of {' and '.join(sizes.parameters)} need {needed / GB:.1f} GB of memory, and {where} has "
            f"{total / GB:.1f}. Use a smaller model{remedy}."
        )


def _check_disk(plan: Plan, sizes: Sizes) -> None:
    free = _free_bytes(Path(HF_HUB_CACHE))
    if sizes.downloads > free:
        raise RunFailed(
            f"The weights are a download of about {sizes.downloads / GB:.1f} GB, and the disk of {HF_HUB_CACHE} has "
            f"{free / GB:.1f} free. Make room, or set $HF_HOME to a folder on another disk."
        )
    run_dir = Path(plan.config.run_dir)
    free = _free_bytes(run_dir)
    if sizes.checkpoint > free:
        raise RunFailed(
            f"The disk is full: a checkpoint in {run_dir} takes {sizes.checkpoint / GB:.2g} GB, "
            f"and {free / GB:.2g} are free. Make room, or put run_dir on another disk."
        )
    if sizes.all_checkpoints > free:
        log.warning(
            "This run's checkpoints take %.1f GB, and %.1f are free. Make room, or set algorithm.keep_checkpoints.",
            sizes.all_checkpoints / GB,
            free / GB,
        )


def nearest_folder(path: Path) -> Path:
    """The one that exists, and that the path would be made in."""
    path = path.absolute()
    return next(folder for folder in (path, *path.parents) if folder.is_dir())


def _free_bytes(path: Path) -> int:
    return shutil.disk_usage(nearest_folder(path)).free
