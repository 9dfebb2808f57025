"""Any config on a rented GPU, with one command. Run it from the checkout. **It has not been run on Modal.**

    pip install -e ".[examples]" && modal setup
    modal run --detach examples/modal_train.py --config configs/gpu.yaml --overrides "algorithm.total_steps=50"

The run folder is on a volume, so the same command resumes. So does Modal's own retry, after a time-out or a preemption.
`MAFIA_GPU` picks the card. To read a report, deploy the app and send a proxy auth token of your workspace:

    modal deploy examples/modal_train.py
    curl -H "Modal-Key: $ID" -H "Modal-Secret: $SECRET" "$REPORT_URL?run=gpu" > report.html
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import modal

CHECKOUT = Path(__file__).resolve().parent.parent
VOLUME = Path("/volume")
# Only these leave your machine, with the config and the files that it names. Your runs and your keys do not.
PACKAGE = ("pyproject.toml", "README.md", "mafia_workflow", "openenv_bridge", "configs", "data")
LEFT_OUT = ["*", *(f"!{name}" for name in PACKAGE), "**/__pycache__"]
TRAIN = [sys.executable, "-c", "from mafia_workflow.cli import main; main()", "train"]

app = modal.App("mafia-workflow")
volume = modal.Volume.from_name("mafia-workflow", create_if_missing=True)
image = (
    modal.Image.debian_slim(python_version="3.12")
    .apt_install("gcc")  # For Triton.
    .add_local_dir(CHECKOUT, "/checkout", copy=True, ignore=LEFT_OUT)
    .uv_pip_install("/checkout[gpu]")
    .env({"HF_HOME": str(VOLUME / "huggingface")})
)


@app.function(
    image=image,
    gpu=os.environ.get("MAFIA_GPU", "H100"),
    cpu=8,
    volumes={VOLUME: volume},
    timeout=24 * 3600,
    retries=3,
    max_containers=1,
)
def train(name: str, settings: str, files: dict[str, bytes]) -> int:
    """Returns the command's status. A refusal or a failure is not retried: only a lost container is."""
    with tempfile.TemporaryDirectory() as folder:
        for path, content in {**files, "settings.yaml": settings.encode()}.items():
            Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, path).write_bytes(content)
        command = [*TRAIN, "--config", "settings.yaml", f"run_dir={VOLUME / 'runs' / name}"]
        # Modal commits the volume every few seconds, and again when the container ends.
        return subprocess.run(command, cwd=folder).returncode


@app.function(image=modal.Image.debian_slim().uv_pip_install("fastapi[standard]"), volumes={VOLUME: volume})
@modal.fastapi_endpoint(label="mafia-report", requires_proxy_auth=True)
def report(run: str) -> Any:
    from fastapi.responses import HTMLResponse, PlainTextResponse

    if not modal.is_local():
        volume.reload()
    pages = {page.parent.name: page for page in VOLUME.glob("runs/*/report.html")}
    if run not in pages:
        return PlainTextResponse(f"There is no such run. These have a report: {', '.join(sorted(pages))}", 404)
    return HTMLResponse(pages[run].read_text(encoding="utf-8"))


def packed(config: str, overrides: str) -> tuple[str, str, dict[str, bytes]]:
    """The arguments of `train`. The settings are checked here, before a GPU is rented."""
    import yaml

    from mafia_workflow import BadInput, load_config

    settings = load_config(config, shlex.split(overrides)).model_dump(mode="json")
    files = {}
    for text in _texts({**settings, "workflow_args": None}):  # Its phrases are no paths.
        # Such as deaf:mine.py:NAME, run:runs/old@3 or seeds/train.jsonl.
        source = re.sub(r"^(\w+:)+(?!\w+$)|:\w+$|@\w+$", "", text)
        path = Path(source).expanduser()
        is_sent = path.suffix in (".py", ".jsonl") and path.is_file()
        if is_sent and not path.is_absolute() and ".." not in path.parts:
            files[str(path)] = path.read_bytes()
        elif is_sent or (text != settings["run_dir"] and not path.is_relative_to(VOLUME) and _holds_weights(path)):
            raise BadInput(f"{source} cannot be sent along. Name files under this folder, and models on the Hub.")
    dry_run = [*TRAIN, "--dry-run", "--config", config, *shlex.split(overrides)]
    if status := subprocess.run(dry_run, stdout=subprocess.DEVNULL).returncode:
        sys.exit(status)
    return Path(settings["run_dir"]).name, yaml.safe_dump(settings, allow_unicode=True), files


def _holds_weights(path: Path) -> bool:
    return any((path / name).is_file() for name in ("config.json", "adapter_config.json", "held_out.json"))


def _texts(value: Any) -> list[str]:
    """Every text in the settings, keys included: a judge or an opponent is a key."""
    if isinstance(value, dict):
        return _texts([*value, *value.values()])
    if isinstance(value, list):
        return [text for item in value for text in _texts(item)]
    return [value] if isinstance(value, str) else []


@app.local_entrypoint()
def main(config: str = "configs/gpu.yaml", overrides: str = "") -> None:
    # A call made with `remote` would end with this client, even under --detach.
    sys.exit(train.spawn(*packed(config, overrides)).get())
