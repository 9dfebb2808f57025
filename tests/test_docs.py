"""The code of the docs, run as a reader would, on a tiny model."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.servers import fake_endpoint
from tests.support import ROOT

FEWER_GAMES = {"batch_size: 8": "batch_size: 2", "total_steps: 8": "total_steps: 1", "total_steps=16": "total_steps=2"}
FEWER_GAMES |= {"games: 200": "games: 4", "2000200": "2000004", "deterministic: false": "cache_mb: 32"}


def follow(page, folder, environment):
    """Run a page's blocks, and return all that they printed. A block that opens with a file's name is saved."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    text, output = (ROOT / "docs" / page).read_text(), ""
    for usual, fewer in FEWER_GAMES.items():
        text = text.replace(usual, fewer)
    for language, code in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if name := re.match(r"# (\S+)\n", code):
            (folder / name[1]).write_text(code)
        elif language in ("python", "sh") and "pip install" not in code:
            command = ["bash", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
            result = subprocess.run(
                command, cwd=folder, env=os.environ | environment | {"PATH": path}, capture_output=True, text=True
            )
            assert result.returncode == 0, f"{code}\n{result.stderr[-3000:]}"
            output += result.stdout
    return output


@pytest.mark.slow
def test_extending(tiny, tmp_path):
    with fake_endpoint(lambda *_: {"role": "assistant", "content": 'Answer: "My own agent speaks."'}) as url:
        environment = {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "none", "MY_MODEL": "mine"}
        output = follow("extending.md", tmp_path, environment | {"TRINITY_MODEL_PATH": tiny()})
    assert '"My own agent speaks."' in output and "Sample of" in output


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        headings = re.findall(r"(?m)^#+ (.+)", linked.read_text()) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
