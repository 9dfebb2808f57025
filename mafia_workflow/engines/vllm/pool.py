"""A vLLM server for each model: the one at `local.vllm_url`, or one of our own."""

import atexit
import logging
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path

import torch
from transformers import AutoConfig

from mafia_workflow.config.schema import Local, Sampling
from mafia_workflow.engines.devices import dtype_name, pick_device
from mafia_workflow.engines.families import refuse_unsupported
from mafia_workflow.engines.model_identity import cached_revision
from mafia_workflow.engines.pool import EnginePool
from mafia_workflow.engines.pretrained import chat_template, load, warn_of_rounding
from mafia_workflow.engines.template import ChatTemplate
from mafia_workflow.engines.vllm.connection import Address, connect, given_address, served_models
from mafia_workflow.engines.vllm.engine import VllmEngine
from mafia_workflow.engines.vllm.environment import KERNEL_CHOICES, LORA_RANKS, engine_arguments
from mafia_workflow.engines.vllm.memory import GIB, Card, Division, Footprint, Training, divide
from mafia_workflow.engines.vllm.server import Server
from mafia_workflow.errors import BadInput

log = logging.getLogger(__name__)

# A lower rank has no fast kernels.
_LOWEST_RANK = 8
# Step 0 of a run has no adapter. With room for one, the run's later steps can play without a restart.
_USUAL_RANK = 16
_ALWAYS = ["--generation-config", "vllm", "--logprobs-mode", "processed_logprobs"]
_ALWAYS += ["--max-model-len", "auto", "--disable-uvicorn-access-log"]
_ALWAYS += ["--worker-extension-cls", "mafia_workflow.engines.vllm.mask_repair.MaskRepair"]


class VllmPool(EnginePool):
    def __init__(self, settings: Local) -> None:
        super().__init__()
        self._settings = settings
        self._folder = tempfile.TemporaryDirectory(prefix="mafia-adapters-")
        self._engines: dict[str, VllmEngine] = {}
        self._servers: dict[str, Server] = {}
        # The highest adapter rank that each of our own servers takes.
        self._ranks: dict[str, int] = {}
        # None unless our own servers are on a GPU.
        self.division: Division | None = None
        atexit.register(self.close)

    def prepare(self, ranks: Mapping[str, int]) -> None:
        self.serve({path: max(rank, _USUAL_RANK) for path, rank in ranks.items()}, training=None)

    def serve(self, ranks: Mapping[str, int], training: Training | None) -> None:
        """Start servers for these models. They divide one card, so a new model or a higher rank restarts them all."""
        ours = {path: rank for path, rank in ranks.items() if not self.is_served_elsewhere(path)}
        if all(self._ranks.get(path, -1) >= rank for path, rank in ours.items()):
            return
        for path in ours:
            refuse_unsupported(path, on_vllm=True)
        if self._settings.vllm_url:
            log.warning("local.vllm_url serves only %s, so %s needs a server of ours.", self.others(), ", ".join(ours))
        if find_spec("vllm") is None:
            raise BadInput(f'vLLM is not installed, and {", ".join(ours)} needs it. Run: pip install -e ".[gpu]"')
        self._stop_servers()
        card = self._card(training)
        if card:
            _, dtype = pick_device(self._settings)
            if dtype is not torch.bfloat16:
                raise BadInput(
                    "local.dtype: on a GPU, vLLM's adapters need bfloat16. Or set local.engine: transformers."
                )
            if not card.name.isdecimal():
                raise BadInput(f"vLLM needs CUDA_VISIBLE_DEVICES to name cards by number, and it has {card.name}.")
            usable = int(card.free * self._settings.gpu_memory_fraction)
            self.division = divide(usable, {path: Footprint.of(path, dtype) for path in ours}, training)
        for path, rank in ours.items():
            self._start(path, rank, card)

    def is_served_elsewhere(self, path: str) -> bool:
        if self._settings.vllm_url and path not in self._engines:
            connection = connect(self._given_address(), path, Path(self._folder.name))
            if connection:
                self._engines[path] = VllmEngine(connection)
        return path in self._engines and path not in self._servers

    def others(self) -> str:
        """The models at `local.vllm_url`, in words."""
        return ", ".join(card["root"] for card in served_models(self._given_address()))

    def engine(self, path: str) -> VllmEngine:
        return self._engines[path]

    def template(self, path: str, sampling: Sampling, adapter_folder: str | None = None) -> ChatTemplate:
        most_tokens = self.engine(path).connection.context_tokens
        if sampling.context_tokens and sampling.context_tokens > most_tokens:
            raise BadInput(
                f"vLLM holds {most_tokens} tokens of {path} in one chat, fewer than context_tokens "
                f"({sampling.context_tokens}). Lower that, or give vLLM more memory."
            )
        return chat_template(path, sampling, most_tokens, adapter_folder)

    def cache_tokens(self, path: str) -> None:
        """vLLM queues what does not fit."""

    @contextmanager
    def making_way(self) -> Iterator[None]:
        """Make room on the card for the learner. Only our own servers sleep, and only if they must."""
        with ExitStack() as stack:
            if self.division and self.division.sleeps:
                for server in self._servers.values():
                    stack.enter_context(server.asleep())
            yield

    def close(self) -> None:
        atexit.unregister(self.close)
        self.unload_old_adapters(needed=())
        self._stop_servers()
        self._folder.cleanup()

    def _given_address(self) -> Address:
        return given_address(self._settings.vllm_url or "")

    def _card(self, training: Training | None) -> Card | None:
        if training:
            return training.card
        device, _ = pick_device(self._settings)
        return Card.first_visible() if device.type == "cuda" else None

    def _start(self, path: str, rank: int, card: Card | None) -> None:
        _, dtype = pick_device(self._settings)
        arguments = [*_ALWAYS, "--dtype", dtype_name(dtype)]
        # vLLM would ask the Hub for the newest revision, and the learner loads the cached one.
        if revision := cached_revision(path):
            arguments += ["--revision", revision, "--tokenizer-revision", revision]
        model_config = load(AutoConfig, path)
        warn_of_rounding(path, model_config, dtype_name(dtype))
        for name, value in engine_arguments(model_config).items():
            arguments += [f"--{name.replace('_', '-')}", *([value] if isinstance(value, str) else [])]
        # vLLM caches the state of linear attention, as in Qwen3.5, with a kernel that its CPU build lacks.
        is_hybrid = "linear_attention" in (getattr(model_config.get_text_config(), "layer_types", None) or ())
        arguments.append("--no-enable-prefix-caching" if is_hybrid and not card else "--enable-prefix-caching")
        environment = dict(KERNEL_CHOICES)
        if rank:
            arguments += ["--enable-lora", "--max-loras", "4", "--max-lora-rank", str(_rank_for(rank))]
            environment["VLLM_ALLOW_RUNTIME_LORA_UPDATING"] = "1"
        if card and self.division:
            cache = self.division.caches[path]
            arguments += ["--gpu-memory-utilization", f"{self.division.servers[path] / card.total:.3f}"]
            environment["CUDA_VISIBLE_DEVICES"] = card.name
            if self.division.sleeps:
                arguments.append("--enable-sleep-mode")
                environment["VLLM_SERVER_DEV_MODE"] = "1"
            log.info("vLLM gets a cache of %.1f GiB%s.", cache / GIB, ", and sleeps in updates" * self.division.sleeps)
        else:
            cache = self._settings.cache_mb * 2**20
            arguments.append("--enforce-eager")
        arguments += ["--kv-cache-memory-bytes", str(cache), *self._settings.vllm_args]
        self._servers[path] = server = Server(path, arguments, environment)
        server.start()
        connection = connect(server.address, path, Path(self._folder.name))
        assert connection, "Our own server has this model."
        self._engines[path] = VllmEngine(connection)
        self._ranks[path] = _rank_for(rank) if rank else 0

    def _stop_servers(self) -> None:
        self._adapters = [(path, name) for path, name in self._adapters if path not in self._servers]
        for path, server in self._servers.items():
            server.stop()
            self._engines.pop(path, None)
        self._servers, self._ranks = {}, {}


def _rank_for(rank: int) -> int:
    if rank > LORA_RANKS[-1]:
        raise BadInput(f"lora.rank: vLLM takes at most {LORA_RANKS[-1]}. Lower it, or set local.engine: transformers.")
    return next(each for each in LORA_RANKS if each >= max(rank, _LOWEST_RANK))
