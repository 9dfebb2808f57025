"""One game of `rules.Game` behind OpenEnv's reset, step and state."""

import secrets
import uuid
from importlib.metadata import version
from typing import Any

from openenv.core.env_server import Environment, State
from openenv.core.env_server.types import EnvironmentMetadata
from pydantic import ValidationError

from mafia_workflow import rules as engine
from mafia_workflow.config.schema import Style
from mafia_workflow.errors import BadInput, nearest
from mafia_workflow.players.controls import Random, control_named
from mafia_workflow.players.narration import narrate
from mafia_workflow.players.prompts import Prompter
from mafia_workflow.players.rules_text import rules_text
from mafia_workflow.rules import Action, Game, Rules, Side, Verb, chance
from mafia_workflow.rules.roles import SIDE_NAMES
from mafia_workflow.rules.settings import RULE_NAMES
from mafia_workflow.seeds import MAX_SEED
from openenv_bridge.models import MafiaAction, MafiaEvent, MafiaObservation

_OPTIONS = ("seed", "episode_id", "preset", "language", "seat", "town_control", "mafia_control", *RULE_NAMES)


class MafiaEnvironment(Environment[MafiaAction, MafiaObservation, State]):
    SUPPORTS_CONCURRENT_SESSIONS = True

    def __init__(self) -> None:
        super().__init__()
        self._session: _Session | None = None
        self._state = State()

    def reset(
        self,
        seed: int | None = None,
        episode_id: str | None = None,
        preset: str = "mafia6",
        language: str = "en",
        seat: str | None = None,
        town_control: str | None = None,
        mafia_control: str | None = None,
        **changes: Any,
    ) -> MafiaObservation:
        """Start a game. With `seat`, controls play every other seat. A refused reset changes nothing."""
        # Over a WebSocket nobody else has checked these.
        for name in changes:
            if name not in RULE_NAMES:
                raise BadInput(f"reset has no option '{name}'. {nearest(name, _OPTIONS)}")
        if seed is not None and (type(seed) is not int or not 0 <= seed <= MAX_SEED):
            raise BadInput(f"seed: must be a whole number from 0 to {MAX_SEED}, not {seed!r}.")
        if episode_id is not None and not isinstance(episode_id, str):
            raise BadInput(f"episode_id: must be text, not {episode_id!r}.")
        if seat is None and (town_control or mafia_control):
            raise BadInput("town_control and mafia_control play the other seats, so they need `seat`.")
        try:
            style = Style.model_validate({"language": language})
        except ValidationError as error:
            raise BadInput(f"language: {error.errors()[0]['msg']}, not {language!r}.") from None
        session = _Session(engine.preset(preset, **changes), secrets.randbits(63) if seed is None else seed, style)
        if seat is not None:
            session.hand_over(str(seat), {Side.TOWN: town_control, Side.MAFIA: mafia_control})
        self._session, self._state = session, State(episode_id=episode_id or str(uuid.uuid4()))
        return session.observe(session.seat)

    def step(self, action: MafiaAction, timeout_s: float | None = None, **_: Any) -> MafiaObservation:
        """Play for `current_player`. An illegal action gets the rules' warning, and a second forfeits the turn."""
        if self._session is None:
            raise BadInput("There is no game: call reset first. A game also ends with the connection that held it.")
        player = self._session.game.current_player
        if player is None:
            raise BadInput("The game is over. Call reset to start another.")
        self._session.play(player, action)
        self._state.step_count += 1
        return self._session.observe(player)

    @property
    def state(self) -> State:
        return self._state.model_copy()

    def get_metadata(self) -> EnvironmentMetadata:
        return EnvironmentMetadata(name="mafia", description="Mafia and Werewolf", version=version("mafia-workflow"))


class _Session:
    def __init__(self, rules: Rules, seed: int, style: Style) -> None:
        self.rules, self.seed, self.game = rules, seed, Game(rules, seed)
        self.seat: str | None = None
        self._controls: dict[str, Random] = {}
        self._prompter = Prompter(style, rules)
        self._rules_text = rules_text(rules, self._prompter.say, answer=None)

    def hand_over(self, seat: str, controls: dict[Side, str | None]) -> None:
        """Keep one seat, given by side, role or name, and let controls play the rest."""
        roles, word = self.game.roles, seat.strip().lower()
        fitting = [
            name for name, role in roles.items() if word in (name.lower(), role) or SIDE_NAMES.get(word) is role.side
        ]
        if not fitting:
            known = [*Side, *self.rules.roles, *sorted(roles)]
            raise BadInput(f"seat: '{seat}' is no side, role or player of this game. {nearest(seat, known)}")
        self.seat = chance.pick(fitting, self.seed, "seat")
        kinds = {side: control_named(str(name or "random"), side) for side, name in controls.items()}
        for place, (name, role) in enumerate(roles.items()):
            if name != self.seat:
                self._controls[name] = kinds[role.side].seated(self.seed, place)
        self._play_controls()

    def play(self, player: str, action: MafiaAction) -> None:
        if action.verb in list(Verb):
            self.game.apply(player, Action(Verb(action.verb), action.target, action.text, action.bid))
        else:
            self.game.reject(player, "There is no such action.")
        self._play_controls()

    def _play_controls(self) -> None:
        game = self.game
        while (name := game.current_player) in self._controls:
            game.apply(name, self._controls[name].decide(game.view(name)))

    def observe(self, acted: str | None) -> MafiaObservation:
        game, returns = self.game, self.game.returns()
        private: dict[str, Any]
        if game.current_player is None:
            events = tuple(event for event in game.events if event.audience is None)
            lines = (narrate(event, self._prompter.say, self.rules, tuple(game.roles)) for event in events)
            private = {"text": "\n".join(lines)}
        else:
            view = game.view(game.current_player)
            events = view.events
            private = {
                "current_player": view.player,
                "role": view.role,
                "ask": view.turn.ask,
                "credits": view.turn.credits,
                "legal_actions": [MafiaAction(**action.to_json()) for action in view.legal_actions],
                # The order of options is not keyed by the seed, from which the deal follows.
                "text": self._prompter.recap(view, order_key=()),
            }
        return MafiaObservation(
            **private,
            day=events[-1].day,
            players=list(game.roles),
            alive=list(game.alive),
            events=[MafiaEvent(**event.to_json()) for event in events],
            rules_text=self._rules_text,
            outcome=game.outcome,
            rewards=returns,
            reward=float(returns[acted]) if acted else 0.0,
            done=game.is_terminal,
        )
