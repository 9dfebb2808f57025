import pytest
import torch

from mafia_workflow.config.schema import Local
from mafia_workflow.engines.devices import pick_device
from mafia_workflow.errors import BadInput


@pytest.mark.parametrize(
    ("instructions", "deterministic", "dtype"),
    [
        ("amx_bf16", False, torch.bfloat16),
        ("avx512_bf16", False, torch.bfloat16),
        ("avx2", False, torch.float32),
        ("amx_bf16", True, torch.float32),
        ("amx_bf16", None, torch.float32),
    ],
)
def test_a_cpu_gets_bfloat16_only_where_it_is_fast_and_allowed(monkeypatch, instructions, deterministic, dtype):
    capabilities = torch.cpu.get_capabilities()
    assert instructions in capabilities or "x86" not in capabilities["architecture"]
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {instructions: True})
    assert pick_device(Local(device="cpu", deterministic=deterministic))[1] is dtype


def test_the_refusal_of_cuda_names_a_driver_that_is_too_old(monkeypatch, tmp_path):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 570.86.15\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    with pytest.raises(BadInput, match=r"driver is 570\.86\.15.*needs driver 580 or newer\. Upgrade"):
        pick_device(Local(device="cuda"))
