"""The Ray actors beside vLLM: one that learns on the card, and several that run games and agents on the CPUs."""

import asyncio
from collections.abc import Mapping, Sequence
from functools import cached_property

import torch

from mafia_workflow.algorithms.hyperparameters import Hyperparameters
from mafia_workflow.algorithms.samples import Sample
from mafia_workflow.backbones.local.learner import Learner
from mafia_workflow.backbones.local.states import State
from mafia_workflow.checkpoint_format import Adapter
from mafia_workflow.config import Config
from mafia_workflow.engines.devices import pick_device
from mafia_workflow.engines.pretrained import chat_template
from mafia_workflow.engines.transformers.model import LoadedModel
from mafia_workflow.engines.vllm.connection import Connection
from mafia_workflow.engines.vllm.engine import VllmEngine
from mafia_workflow.engines.vllm.memory import Card
from mafia_workflow.training.records.metrics import Metrics
from mafia_workflow.workflow.arena import play_at_tables
from mafia_workflow.workflow.chat_models import on_engine
from mafia_workflow.workflow.episode import Match
from mafia_workflow.workflow.roster import Roster
from mafia_workflow.workflow.traces.trajectory import Trajectory


class LearnerWorker:
    def __init__(self, config: Config) -> None:
        self._config = config

    @cached_property
    def _learner(self) -> Learner:
        return Learner(LoadedModel(self._config.model.path, self._config.local), self._config)

    def card(self) -> Card | None:
        """The GPU that Ray gave it, before anything is loaded there."""
        device, _ = pick_device(self._config.local)
        return Card.first_visible() if device.type == "cuda" else None

    def start(self) -> State:
        return self._learner.state()

    def gap(self, adapter: Adapter, samples: Sequence[Sample]) -> float:
        gap = self._learner.gap(adapter, samples)
        torch.cuda.empty_cache()
        return gap

    def learn(
        self, samples: Sequence[Sample], state: State, hyperparameters: Hyperparameters, card_share: float | None
    ) -> tuple[State, Metrics]:
        """Make one update, within this share of the card. So it is the learner that runs out of memory, not vLLM."""
        if card_share:
            torch.cuda.set_per_process_memory_fraction(card_share)
        result = self._learner.step(state, samples, hyperparameters)
        torch.cuda.empty_cache()
        return result


class VllmRolloutWorker:
    """It plays games. Its calls queue for the same tables, so the next step's games fill the tail of this one's."""

    def __init__(self, config: Config, connections: Mapping[str, Connection], tables: int) -> None:
        self._config = config
        self.engines = {path: VllmEngine(connection) for path, connection in connections.items()}
        self._tables = asyncio.Semaphore(tables)

    async def play(self, matches: Sequence[Match], policy_adapter: str) -> list[Trajectory]:
        roster = self.roster(matches, policy_adapter)
        return await play_at_tables(matches, roster, Trajectory.of, self._tables)

    def roster(self, matches: Sequence[Match], policy_adapter: str | None) -> Roster:
        roster = Roster(self._config.local, self._config.hosted)
        for spec in {spec for match in matches for spec in match.lineup.specs}:
            if spec.kind in ("provided", "local"):
                engine = self.engines[spec.model]
                most_tokens = engine.connection.context_tokens
                template = chat_template(spec.model, spec.sampling, most_tokens, spec.tokenizer_folder)
                roster.models.provide(spec, on_engine(spec, engine, template, policy_adapter))
        return roster
