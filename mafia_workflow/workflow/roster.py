"""Turning specs into seated players."""

from collections.abc import Callable
from dataclasses import replace

from mafia_workflow import user_code
from mafia_workflow.config.schema import EVERY_DECISION, Hosted, Local
from mafia_workflow.engines.pool import EnginePool
from mafia_workflow.engines.templated import TemplatedModel
from mafia_workflow.players.listener import Listener
from mafia_workflow.players.modifiers import MODIFIERS
from mafia_workflow.players.own import OwnPlayer
from mafia_workflow.players.person import TerminalPerson
from mafia_workflow.players.player import Player
from mafia_workflow.players.scripted.controls import CONTROLS
from mafia_workflow.players.scripted.delegation import Delegating, Script
from mafia_workflow.rules import Rules, chance
from mafia_workflow.workflow.chat_models import ChatModels
from mafia_workflow.workflow.episode import Match
from mafia_workflow.workflow.specs import PlayerSpec


def options_key(seed: int) -> chance.Key:
    return seed, "options"


class Roster:
    def __init__(self, local: Local, hosted: Hosted, pool: EnginePool | None = None) -> None:
        self.models = ChatModels(local, hosted, pool)
        self.concurrent_games = local.concurrent_games
        self.person: Callable[[], Player] = TerminalPerson

    def close(self) -> None:
        self.models.stop_engines()

    def seat(self, spec: PlayerSpec, name: str, place: int, match: Match) -> Player:
        player = self._whole(spec, name, place, match)
        for modifier in reversed(spec.modifiers):
            player = MODIFIERS[modifier](player)
        return player

    def listener(self, spec: PlayerSpec, rules: Rules) -> Listener | None:
        """Only a model on one of our engines gives the probabilities that a belief is made of."""
        model = self.models.of(spec) if spec.kind in ("local", "provided") else None
        return Listener(model, spec.style, rules) if isinstance(model, TemplatedModel) else None

    def _whole(self, spec: PlayerSpec, name: str, place: int, match: Match) -> Player:
        if spec.kind == "control":
            return CONTROLS[spec.model].seated(match.luck, place)
        if spec.kind == "own":
            return OwnPlayer(user_code.load(spec.model) if spec.code is None else spec.code, spec.label)
        if spec.kind == "human":
            return self.person()
        # AgentScope takes seconds to import, and controls do not need it.
        from mafia_workflow.players.agent import AgentPlayer

        style, keys = spec.style, (options_key(match.seed), (*match.key, match.luck, place))
        teacher: Player | None = Script(spec.teachers, match.luck, place) if spec.teachers else None
        if spec.teacher:
            teacher = self.seat(spec.teacher, name, place, match)
        agent = AgentPlayer(name, match.rules, self.models.of(spec), style, *keys, teacher)
        if match.start and (chat := match.start.chats.get(name)):
            agent.take_over(replace(chat, view=spec.heard(chat.view)))
        if set(style.decisions) >= set(EVERY_DECISION):
            return agent
        return Delegating(agent, style.decisions, Script(style.delegate, match.luck, place))
