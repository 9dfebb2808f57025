import shutil

import pytest

from tests.support import ROOT


@pytest.fixture
def stored(request, tiny, tmp_path, monkeypatch):
    """A working directory with what the module's RELEASE stored: a run, the file that began it, and an export."""
    shutil.copytree(ROOT / "tests/fixtures" / request.module.RELEASE, tmp_path, dirs_exist_ok=True)
    shutil.copytree(tiny(), tmp_path / "tiny")
    settings = tmp_path / "run/config.yaml"
    settings.write_text(settings.read_text().replace("path: tiny", f"path: {tmp_path}/tiny"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "run"
