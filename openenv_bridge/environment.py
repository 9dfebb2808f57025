"""One game of `rules.Game` behind OpenEnv's reset, step and state."""

import secrets
import uuid
from importlib.metadata import version
from typing import Any

from openenv.core.env_server import Environment, State
from openenv.core.env_server.types import EnvironmentMetadata
from pydantic import ValidationError

from mafia_workflow import rules as engine
from mafia_workflow.config.ineffective import ineffective_rules
from mafia_workflow.config.schema import Style
from mafia_workflow.errors import BadInput, RunFailed, nearest
from mafia_workflow.players.dialogue import CURRENT_EDITION, check_edition
from mafia_workflow.rules import Side
from mafia_workflow.rules.settings import RULE_NAMES
from mafia_workflow.seeds import MAX_SEED
from openenv_bridge.house import House
from openenv_bridge.models import MafiaAction, MafiaObservation
from openenv_bridge.session import Session, log

_OPTIONS = (
    "seed",
    "episode_id",
    "preset",
    "language",
    "seat",
    "town_control",
    "mafia_control",
    "chat",
    "prompt",
    "edition",
    *RULE_NAMES,
)


class MafiaEnvironment(Environment[MafiaAction, MafiaObservation, State]):
    SUPPORTS_CONCURRENT_SESSIONS = True

    def __init__(self, house: House | None = None) -> None:
        super().__init__()
        self._house = house
        self._session: Session | None = None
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
        chat: bool = False,
        prompt: str | None = None,
        edition: int = CURRENT_EDITION,
        **changes: Any,
    ) -> MafiaObservation:
        """Start a game. With `seat`, the server plays every other seat. A refused reset changes nothing."""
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
        if not isinstance(chat, bool):
            raise BadInput(f"chat: must be true or false, not {chat!r}.")
        if prompt is not None and not chat:
            raise BadInput("prompt is the style of chat mode, so it needs chat=True.")
        check_edition(edition)
        try:
            style = Style.model_validate({"language": language, "edition": edition})
        except ValidationError as error:
            raise BadInput(f"language: {error.errors()[0]['msg']}, not {language!r}.") from None
        seed = secrets.randbits(63) if seed is None else seed
        rules = engine.preset(preset, **changes)
        for key, reason in ineffective_rules(rules, changes):
            log.warning("%s has no effect %s.", key, reason)
        session = Session(rules, seed, style, (prompt or "chat") if chat else None)
        if seat is not None:
            session.hand_over(str(seat), {Side.TOWN: town_control, Side.MAFIA: mafia_control}, self._house)
        self._session, self._state = session, State(episode_id=episode_id or str(uuid.uuid4()))
        return session.observe(session.seat)

    def step(self, action: MafiaAction, timeout_s: float | None = None, **_: Any) -> MafiaObservation:
        """Play for `current_player`. An illegal action gets the rules' warning, and a second forfeits the turn."""
        if self._session is None:
            raise BadInput("There is no game: call reset first. A game also ends with the connection that held it.")
        player = self._session.game.current_player
        if player is None:
            raise BadInput("The game is over. Call reset to start another.")
        try:
            self._session.play(player, action)
        except RunFailed:
            self._session = None
            raise
        self._state.step_count += 1
        return self._session.observe(player)

    @property
    def state(self) -> State:
        return self._state.model_copy()

    def get_metadata(self) -> EnvironmentMetadata:
        return EnvironmentMetadata(name="mafia", description="Mafia and Werewolf", version=version("mafia-workflow"))
