"""One live game, played in a thread while the page watches. A person's browser can take one seat."""

import asyncio
import logging
import secrets
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from mafia_workflow.config.schema import Style
from mafia_workflow.engines.endpoint.retrying import on_retry
from mafia_workflow.engines.idle_loop import IdleLoop
from mafia_workflow.errors import BadInput, RunFailed
from mafia_workflow.players.player import Player, Reply
from mafia_workflow.players.prompting.prompts import prompter_for
from mafia_workflow.players.prompting.rules_text import rules_text
from mafia_workflow.rules import Action, Ask, Kind, Verb, View
from mafia_workflow.rules.actions import SPOKEN
from mafia_workflow.viewer.scene import one_seat, whole_game
from mafia_workflow.workflow.beliefs import with_beliefs
from mafia_workflow.workflow.episode import Episode, Match, play_episode
from mafia_workflow.workflow.roster import Roster
from mafia_workflow.workflow.specs import PlayerSpec
from mafia_workflow.workflow.traces.trace import Trace, trace_of

log = logging.getLogger(__name__)

_OPEN_TURNS = (Ask.SPEECH, Ask.LAST_WORDS, Ask.FLOOR, Ask.INTERRUPT, Ask.BID, Ask.VOTE, Ask.RUNOFF)


class _OpenTurn(NamedTuple):
    """The person's turn: what the page shows of it, the action behind each option, and where the answer goes."""

    shown: dict[str, Any]
    actions: tuple[Action, ...]
    answer: asyncio.Future[Action]


class _Noticed:
    """It says when its player has answered."""

    def __init__(self, player: Player, on_move: Callable[[str], None]) -> None:
        self._player = player
        self._on_move = on_move

    async def act(self, view: View) -> Reply:
        reply = await self._player.act(view)
        self._on_move(view.player)
        return reply


class Session:
    """One game, on a thread of its own. It is also the player in the person's seat."""

    def __init__(self, match: Match, roster: Roster) -> None:
        self._match = match
        self._roster = roster
        roster.person = lambda: self
        self.id = secrets.token_hex(8)
        self._shown: dict[str, Any] = {"loading": True}
        self.trace: Trace | None = None
        self.kept_as: str | None = None
        self._turn: _OpenTurn | None = None
        # Why a model's call is being made again.
        self._trouble: str | None = None
        # Who has answered in this round of moves.
        self._moved: set[str] = set()
        self._loop = IdleLoop()
        self._task = self._loop.create_task(self._play())
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def state(self) -> dict[str, Any]:
        turn, shown = self._turn, self._shown
        if shown.get("over"):
            return {"id": self.id, **shown, "turn": None}
        thinking = [name for name in shown.get("thinking", []) if name not in self._moved]
        if thinking and self._match.person:
            # Controls answer at once, so a list that shrank would show which side each seat is on.
            thinking = shown["thinking"]
        trouble = {"trouble": self._trouble} if self._trouble else {}
        return {"id": self.id, **shown, **trouble, "thinking": thinking, "turn": turn.shown if turn else None}

    def stop(self, reason: str) -> None:
        with suppress(RuntimeError):  # The game is over, and its loop is closed.
            self._loop.call_soon_threadsafe(self._task.cancel)
        self._thread.join()
        self._end_with(reason)

    def _end_with(self, error: str) -> None:
        self._turn = None
        if not self._shown.get("over"):
            self._shown = self._shown | {"over": True, "error": error, "loading": False, "thinking": []}

    def _run(self) -> None:
        with suppress(asyncio.CancelledError):
            self._loop.run_until_complete(self._task)
        self._loop.close()

    async def _play(self) -> None:
        on_retry.set(self._note_trouble)
        try:
            self._roster.models.prepare(self._match.specs)
            episode = await play_episode(self._match, self._seat, self._watch)
            self._turn = None
            self.trace = trace_of(await with_beliefs(episode, self._roster))
            self._shown = {"game": whole_game(self.trace), "over": True, "you": self._match.person}
        except Exception as error:
            ours = isinstance(error, BadInput | RunFailed)
            log.error("The live game failed: %s", error, exc_info=not ours)
            message = str(error) if ours else f"A player failed with {type(error).__name__}. The terminal says why."
            self._end_with(message)
        finally:
            await self._roster.models.close()

    def _note_trouble(self, cause: str | None) -> None:
        self._trouble = cause

    def _seat(self, spec: PlayerSpec, name: str, place: int, match: Match) -> Player:
        return _Noticed(self._roster.seat(spec, name, place, match), self._note_move)

    def _note_move(self, name: str) -> None:
        self._moved.add(name)

    def _watch(self, episode: Episode) -> None:
        person, rules = self._match.person, self._match.rules
        game = one_seat(episode.game.view(person)) if person else whole_game(trace_of(episode))
        text = rules_text(rules, prompter_for(Style(), rules).say, None)
        self._shown = {"game": game, "you": person, "rules": text, "thinking": self._thinking(episode)}
        if not (person and episode.game.events[-1].kind is Kind.WARNING):
            self._moved = set()

    def _thinking(self, episode: Episode) -> list[str]:
        """Who is to move, where a model plays. A person is not told who is awake at night, or who was warned.

        Controls are named too, or the names would show which side each seat is on.
        """
        game, person = episode.game, self._match.person
        if all(spec.kind == "control" for spec in self._match.specs):
            return []
        if person and game.events[-1].kind is Kind.WARNING:
            return self._shown.get("thinking", [])
        asked = {name: request.ask for name, request in game.requests.items() if name != person}
        return [name for name, ask in asked.items() if not person or ask in _OPEN_TURNS]

    async def act(self, view: View) -> Reply:
        options = [
            {"label": _label(action, view), "takes_text": view.open_ended and action.verb in SPOKEN}
            for action in view.legal_actions
        ]
        shown = {
            "id": secrets.token_hex(8),
            "ask": view.turn.ask,
            "credits": view.turn.credits,
            "limit": view.rules.speech_limit,
            "options": options,
        }
        answer = self._loop.create_future()
        self._turn = _OpenTurn(shown, view.legal_actions, answer)
        return Reply(await answer)

    def move(self, answer: Mapping[str, Any]) -> None:
        turn = self._turn
        if turn is None or answer.get("turn") != turn.shown["id"]:
            raise BadInput("That turn is over.")
        place, text = answer.get("option"), answer.get("text", "")
        if type(place) is not int or not 0 <= place < len(turn.actions) or not isinstance(text, str):
            raise BadInput("A move is the number of an option, with any speech as text.")
        action = turn.actions[place]
        if turn.shown["options"][place]["takes_text"]:
            action = action._replace(text=text)
        self._turn = None
        self._loop.call_soon_threadsafe(turn.answer.set_result, action)


def _label(action: Action, view: View) -> str:
    if view.open_ended and action.verb in (Verb.SPEAK, Verb.TALK):
        return f"Propose {action.target}" if action.target else "Speak"
    return prompter_for(Style(), view.rules).wording(action, view)
