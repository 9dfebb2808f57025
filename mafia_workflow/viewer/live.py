"""The live games on offer, and those that have been played. One is played at a time."""

import secrets
from collections.abc import Callable, Mapping
from typing import Any

from mafia_workflow.config import Config
from mafia_workflow.errors import BadInput
from mafia_workflow.players.scripted.controls import CONTROLS
from mafia_workflow.rules import Rules, Side
from mafia_workflow.viewer.session import Session
from mafia_workflow.workflow.episode import Match
from mafia_workflow.workflow.lineup import Lineup
from mafia_workflow.workflow.roster import Roster
from mafia_workflow.workflow.specs import PlayerSpec
from mafia_workflow.workflow.traces.trace import Trace

_SEATS = {"town": Side.TOWN, "mafia": Side.MAFIA, "any": None}
_CLOSING_SECONDS = 3


class Live:
    """The page chooses among these games and players by name, so it can start nothing else."""

    def __init__(self, config: Config, games: Mapping[str, Rules], players: list[PlayerSpec]) -> None:
        self._games = games
        self._beliefs = config.beliefs
        self._players = {spec.label: spec for spec in (*map(PlayerSpec.control, CONTROLS), *players)}
        self._usual_player = next((spec.label for spec in players if all(map(spec.plays, Side))), "random")
        self._roster = Roster(config.local, config.hosted)
        self._session: Session | None = None
        self._sessions: dict[str, Session] = {}

    def menu(self) -> dict[str, list[str]]:
        sides = {side.value: [name for name, spec in self._players.items() if spec.plays(side)] for side in Side}
        return {"preset": list(self._games), **sides, "seat": ["none", *_SEATS]}

    def on_offer(self) -> dict[str, Any]:
        """With one player on both sides, a pause tells a person nothing. So the menus begin that way."""
        casts = {name: rules.roles for name, rules in self._games.items()}
        return {"live": self.menu(), "casts": casts, "usual_player": self._usual_player}

    def start(self, choice: Mapping[str, Any]) -> dict[str, Any]:
        for key, offered in self.menu().items():
            if choice.get(key) not in offered:
                raise BadInput(f"{key}: choose from {', '.join(offered)}.")
        if self._session:
            self._session.stop("Another game took its place.")
        # The deal follows from the seed, so the page neither picks it nor learns it before the end.
        rules = self._games[choice["preset"]]
        lineup = Lineup.of(rules, {side: self._players[choice[side]] for side in Side})
        match = Match(rules, secrets.randbits(52), lineup, beliefs=self._beliefs)
        if choice["seat"] in _SEATS:
            match = match.with_person(_SEATS[choice["seat"]])
        self._session = Session(match, {key: choice[key] for key in self.menu()}, self._roster, self._session)
        self._sessions[self._session.id] = self._session
        return self.state()

    def state(self) -> dict[str, Any]:
        return self._session.state() if self._session else {}

    def move(self, answer: Mapping[str, Any]) -> dict[str, Any]:
        if self._session is None:
            raise BadInput("No game is being played.")
        self._session.move(answer)
        return self.state()

    def trace(self, game: Any = None) -> Trace:
        """Of the game that a page shows, which another page may since have replaced. None is the newest."""
        trace = self._named(game).trace
        if trace is None:
            raise BadInput("No game has just ended.")
        return trace

    def keep(self, add_game: Callable[[Trace], str], game: Any = None) -> str:
        """Hand a game that has ended to the replay page, once. Returns its id there."""
        session = self._named(game)
        session.kept_as = session.kept_as or add_game(self.trace(game))
        return session.kept_as

    def abandon(self, game: Any) -> dict[str, Any]:
        self._named(game).stop("You stopped it.")
        return self.state()

    def _named(self, game: Any) -> Session:
        session = self._session if game is None else self._sessions.get(str(game))
        if session is None:
            raise BadInput("No game has just ended." if game is None else "This server no longer has that game.")
        return session

    def close(self) -> None:
        """Stop the game, and give it a moment to close its connections."""
        if self._session:
            self._session.stop("The viewer was closed.")
            self._session.join(_CLOSING_SECONDS)
