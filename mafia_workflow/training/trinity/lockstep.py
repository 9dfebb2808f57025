"""Trinity's real explorer and trainer, driven one step at a time.

Trinity's launcher lets both run free. It then plays held-out games before a step's weights arrive, never
evaluates the last weights, and reports an explorer's error as success. Driving the explorer avoids all three.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import ray
from trinity.common.constants import SyncMethod
from trinity.common.models.allocator import Allocator
from trinity.explorer.explorer import Explorer
from trinity.manager.synchronizer import Synchronizer
from trinity.trainer.trainer import Trainer

from mafia_workflow.errors import RunFailed
from mafia_workflow.training.metrics import Metrics
from mafia_workflow.training.trinity.mailbox import open_mailbox
from mafia_workflow.training.trinity.preflight import tinker_answers
from mafia_workflow.workflow.episode import Episode, Match
from mafia_workflow.workflow.trace import Trace, trace_of


class Lockstep:
    def __init__(self, config: Any) -> None:
        self._config = config
        self._mailbox = open_mailbox()
        self._explorer, self._trainer = Explorer.get_actor(config), Trainer.get_actor(config)
        self._training: Any = None
        self._games: dict[str, Trace] = {}
        self._figures: dict[tuple[str, int], Metrics] = defaultdict(dict)
        self._tinker_seen = time.monotonic()

    def start(self) -> None:
        explorer, trainer, limit = self._explorer, self._trainer, self._config.synchronizer.sync_timeout
        self._await(explorer.__ray_ready__.remote(), trainer.__ray_ready__.remote(), limit=limit)
        self._await(explorer.prepare.remote(), trainer.prepare.remote(), limit=limit)
        if self._config.synchronizer.sync_method == SyncMethod.NCCL:
            self._await(self._synchronizer().coordinate_weight_sync_setup.remote(), limit=limit)
        self._await(explorer.sync_weight.remote(), trainer.sync_weight.remote(), limit=limit)
        self._training = trainer.train.remote()

    def play(self, matches: Sequence[Match], stage: int) -> list[Trace]:
        """The next step's games. Their samples go on to the trainer."""
        self._await(self._mailbox.set_stage.remote(stage))
        self._await(self._explorer.explore_step.remote())
        self._await(self._explorer.finish_current_steps.remote())
        return self._traces(matches)

    def learn(self, step: int) -> Metrics:
        """Wait until the engines hold this step's weights. Returns Trinity's own figures."""
        trained = (self._config.trainer.name, step)

        def updated() -> bool:
            stopped = ray.wait([self._training], timeout=0)[0]
            if stopped and trained not in self._figures:
                time.sleep(1)  # Its last figures may be on their way.
                self._read_mail()
                if trained not in self._figures:
                    raise RunFailed(f"Trinity's trainer stopped in step {step}. {self._last_error()}")
            return trained in self._figures

        self._await(self._explorer.sync_weight.remote(), until=updated, limit=self._config.synchronizer.sync_timeout)
        policy = self._config.explorer.rollout_model
        if policy.enable_lora:
            # Trinity swaps an adapter under the same name, and leaves the old one's prefixes in vLLM's cache.
            allocator = Allocator(self._config.explorer)
            engines = (allocator.get_model(policy, "rollout", number).model for number in range(policy.engine_num))
            self._await(*(engine.reset_prefix_cache.remote() for engine in engines))
        return self._figures.pop((self._config.explorer.name, step), {}) | self._figures.pop(trained)

    def evaluate(self, step: int, matches: Sequence[Match]) -> list[Trace]:
        self._await(self._explorer.eval.remote())
        self._await(self._explorer._finish_eval_step.remote(step))
        return self._traces(matches)

    def finish(self) -> None:
        self._await(self._training, limit=self._config.synchronizer.sync_timeout)
        self._await(self._explorer.shutdown.remote(), self._trainer.shutdown.remote(), limit=300)

    def close(self) -> None:
        """The other actors end with our job. The synchronizer is detached, and would outlive it."""
        with suppress(ValueError):
            ray.kill(self._synchronizer())

    def _synchronizer(self) -> Any:
        return Synchronizer.get_actor(namespace=self._config.ray_namespace)

    def _await(self, *calls: Any, until: Callable[[], bool] = lambda: True, limit: float = float("inf")) -> None:
        began, waiting = time.monotonic(), list(calls)
        while not (until() and not waiting):
            if waiting:
                done, waiting = ray.wait(waiting, timeout=1)
            else:
                done = []
                time.sleep(0.2)
            self._read_mail()
            self._watch_tinker()
            try:
                ray.get(done)
            except ray.exceptions.RayError as error:
                raise RunFailed(f"Trinity failed: {error}") from None
            if time.monotonic() - began > limit:
                raise RunFailed(f"Trinity made no progress in {limit:g} seconds. {self._last_error()}")

    def _read_mail(self) -> None:
        for kind, content in ray.get(self._mailbox.collect.remote()):
            if kind == "failure":
                raise content
            if kind == "game":
                # A game that was played again replaces its void attempt.
                self._games[_key(content["seed"], content["context"])] = content
            else:
                role, step, figures = content
                self._figures[role, step] |= figures

    def _watch_tinker(self) -> None:
        tinker, now = self._config.model.tinker, time.monotonic()
        if not tinker.enable or now - self._tinker_seen < 5:
            return
        # A busy server may be slow, so only a second silence counts.
        if not tinker_answers(tinker.base_url):
            time.sleep(5)
            if not tinker_answers(tinker.base_url):
                raise RunFailed(f"The Tinker service at {tinker.base_url} has stopped answering.")
        self._tinker_seen = time.monotonic()

    def _traces(self, matches: Sequence[Match]) -> list[Trace]:
        games, self._games = self._games, {}
        return [games.get(_key(m.seed, m.context)) or trace_of(Episode.void(m, "A runner died.")) for m in matches]

    def _last_error(self) -> str:
        folder = Path(self._config.log.save_dir)
        logs = "".join(path.read_text(errors="replace") for path in folder.glob("*trainer*.log"))
        _, found, trace = logs.rpartition("Error in Trainer:")
        return f"{trace.strip()[:4000] if found else ''}\nTrinity's logs are in {folder}."


def _key(seed: int, context: Any) -> str:
    return f"{seed} {sorted((name, str(value)) for name, value in context.items())}"
