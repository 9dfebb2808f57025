"""Turning specs into seated players."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from mafia_workflow import user_code
from mafia_workflow.config.schema import Hosted, Local
from mafia_workflow.engines.pool import EnginePool
from mafia_workflow.engines.templated import TemplatedModel
from mafia_workflow.players.disguises import DISGUISES, Disguised, is_by_day
from mafia_workflow.players.listener import Listener
from mafia_workflow.players.modifiers import VOICES, WRAPPERS
from mafia_workflow.players.own import OwnPlayer
from mafia_workflow.players.person import TerminalPerson
from mafia_workflow.players.player import Player
from mafia_workflow.players.scripted.controls import CONTROLS
from mafia_workflow.players.scripted.delegation import Delegating, Script
from mafia_workflow.players.scripted.voices import Voiced
from mafia_workflow.rules import Rules, chance
from mafia_workflow.workflow.chat_models import ChatModels
from mafia_workflow.workflow.episode import Match
from mafia_workflow.workflow.specs import PlayerSpec


def options_key(seed: int) -> chance.Key:
    return seed, "options"


class Roster:
    def __init__(self, local: Local, hosted: Hosted, pool: EnginePool | None = None) -> None:
        self.models = ChatModels(local, hosted, pool)
        self.concurrent_games = local.games_at_once
        self.person: Callable[[], Player] = TerminalPerson

    def close(self) -> None:
        self.models.stop_engines()

    def seat(self, spec: PlayerSpec, name: str, place: int, match: Match) -> Player:
        def wrapped(modifiers: Sequence[str], by_night: bool) -> Player:
            if not modifiers:
                return self._source(spec, name, place, match, by_night)
            outermost, *inner = modifiers
            if outermost in DISGUISES:
                return Disguised(DISGUISES[outermost], wrapped(inner, by_night=False), wrapped(inner, by_night=True))
            if outermost in VOICES:
                return Voiced(wrapped(inner, by_night), outermost, match.lineup.language)
            return WRAPPERS[outermost](wrapped(inner, by_night))

        return wrapped(spec.name.wrappers, by_night=False)

    def listener(self, spec: PlayerSpec, rules: Rules) -> Listener | None:
        """Only a model on one of our engines gives the probabilities that a belief is made of."""
        model = self.models.of(spec) if spec.kind in ("local", "provided") else None
        return Listener(model, spec.style, rules) if isinstance(model, TemplatedModel) else None

    def _source(self, spec: PlayerSpec, name: str, place: int, match: Match, by_night: bool) -> Player:
        """The player under the spec's modifiers. A disguise has a second one, which plays `by_night`."""
        if spec.kind == "control":
            return CONTROLS[spec.model].seated(match.luck, place, match.lineup.language)
        if spec.kind == "own":
            return OwnPlayer(user_code.load(spec.model) if spec.code is None else spec.code, spec.label)
        if spec.kind == "human":
            return self.person()
        # AgentScope takes seconds to import, and controls do not need it.
        from mafia_workflow.players.agent import AgentPlayer

        style = spec.style
        sample_key = (*match.key, match.luck, place, *(["night"] if by_night else []))
        teacher: Player | None = Script(spec.teachers, match.luck, place, style.language) if spec.teachers else None
        if spec.teacher:
            teacher = self.seat(spec.teacher, name, place, match)
        model = self.models.of(spec)
        agent = AgentPlayer(name, match.rules, model, style, options_key(match.seed), sample_key, teacher)
        chat = match.start.chats.get(name) if match.start else None
        if chat and (not spec.name.is_disguised or is_by_day(chat.view) != by_night):
            agent.take_over(replace(chat, view=spec.heard(chat.view)))
        return Delegating(agent, style, Script(style.delegate, match.luck, place, style.language))
