"""A Ray actor that runs games and their agents. It holds no model: its seats call Trinity's engines."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mafia_workflow.backbones.trinity.engine import TrinityEngine
from mafia_workflow.engines.pretrained import chat_template
from mafia_workflow.training.players import RunPlayers
from mafia_workflow.workflow.arena import play_matches
from mafia_workflow.workflow.chat_models import on_engine
from mafia_workflow.workflow.episode import Match
from mafia_workflow.workflow.roster import Roster
from mafia_workflow.workflow.traces.trajectory import Trajectory


@dataclass(frozen=True)
class Link:
    """The actor names of a worker's engines, and how many games it plays at once."""

    policy_engine: str
    auxiliary_engine: str | None
    concurrent_games: int


@dataclass(frozen=True)
class Weights:
    """Which weights the policy must play on: an adapter in a folder, or the step that the engines must hold."""

    adapter_folder: Path | None = None
    adapter: str | None = None
    version: int | None = None


class TrinityRolloutWorker:
    def __init__(self, players: RunPlayers, link: Link) -> None:
        self._players = players
        self._config = players.config
        self._link = link

    def play(self, matches: Sequence[Match], weights: Weights) -> list[Trajectory]:
        cluster = self._config.cluster
        policy = TrinityEngine(self._link.policy_engine, cluster, weights.adapter_folder, weights.version)
        auxiliary = TrinityEngine(self._link.auxiliary_engine, cluster) if self._link.auxiliary_engine else None
        local = self._config.local.model_copy(update={"concurrent_games": self._link.concurrent_games})
        roster = Roster(local, self._config.hosted)
        for spec in {spec for match in matches for spec in match.lineup.specs}:
            if auxiliary and spec == self._players.auxiliary.unwrapped:
                template = chat_template(spec.model, spec.sampling)
                roster.models.provide(spec, on_engine(spec, auxiliary, template, None))
            elif spec.kind in ("provided", "local"):
                most_tokens = self._config.model.context_tokens
                template = chat_template(spec.model, spec.sampling, most_tokens, spec.tokenizer_folder)
                roster.models.provide(spec, on_engine(spec, policy, template, weights.adapter))
        return play_matches(matches, roster, Trajectory.of)
