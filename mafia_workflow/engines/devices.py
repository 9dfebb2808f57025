"""What `local.device` and `local.dtype` come to on this machine."""

import shutil
import subprocess

import torch

from mafia_workflow.config.schema import Local
from mafia_workflow.errors import BadInput

# By the major version of CUDA that PyTorch was built for.
_OLDEST_DRIVER = {"12": 525, "13": 580}


def pick_device(settings: Local) -> tuple[torch.device, torch.dtype]:
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    name = next(name for name in present if present[name]) if settings.device == "auto" else settings.device
    if not present[name]:
        cause = why_no_cuda() if name == "cuda" else "It needs a Mac with Apple silicon."
        raise BadInput(
            f"local.device is {name}, but PyTorch finds no such device on this machine. {cause} "
            "To run on the CPU, set local.device=cpu."
        )
    is_half = _prefers_bfloat16(name, settings) if settings.dtype == "auto" else settings.dtype == "bfloat16"
    return torch.device(name), torch.bfloat16 if is_half else torch.float32


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _prefers_bfloat16(device: str, settings: Local) -> bool:
    if device == "cuda":
        return torch.cuda.is_bf16_supported()
    if device != "cpu" or settings.deterministic is not False:
        return False
    # With these instructions it multiplies several times faster than float32, and without them several times slower.
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("amx_bf16") or capabilities.get("avx512_bf16"))


def nvidia_driver() -> str | None:
    """Its version, if one is running."""
    if not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True, check=False)
    version = answer.stdout.partition("\n")[0].strip()
    return version if answer.returncode == 0 and version[:1].isdecimal() else None


def why_no_cuda() -> str:
    """In whole sentences, with the remedy."""
    driver = nvidia_driver()
    found = f"The NVIDIA driver is {driver}." if driver else "No NVIDIA driver answers."
    if torch.version.cuda is None:
        return f"{found} This PyTorch is a CPU build, and a GPU needs the CUDA build."
    oldest = _OLDEST_DRIVER.get(torch.version.cuda.partition(".")[0])
    needs = f"This PyTorch is built for CUDA {torch.version.cuda}"
    needs += f", which needs driver {oldest} or newer." if oldest else "."
    if driver is None:
        return f"{found} {needs} A container must be started with access to the GPU."
    if oldest and int(driver.partition(".")[0]) < oldest:
        return f"{found} {needs} Upgrade the driver, or use a machine that has a newer one."
    return f"{found} {needs} Check that CUDA_VISIBLE_DEVICES names a card."
