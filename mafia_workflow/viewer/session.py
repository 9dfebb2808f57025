"""One live game, played in a thread while the page watches. A person's browser can take one seat."""

import asyncio
import logging
import re
import secrets
import textwrap
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from mafia_workflow.config.schema import Style
from mafia_workflow.engines.endpoint.retrying import on_retry
from mafia_workflow.engines.idle_loop import IdleLoop
from mafia_workflow.errors import BadInput, Outage, RunFailed
from mafia_workflow.players.player import Player, Reply
from mafia_workflow.players.prompting.prompts import prompter_for
from mafia_workflow.players.prompting.rules_text import rules_text
from mafia_workflow.rules import Action, Ask, Game, Verb, View
from mafia_workflow.rules.actions import SPOKEN
from mafia_workflow.viewer.scene import one_seat, whole_game
from mafia_workflow.workflow.beliefs import with_beliefs
from mafia_workflow.workflow.episode import Episode, Match, Stop, play_episode
from mafia_workflow.workflow.roster import Roster
from mafia_workflow.workflow.specs import PlayerSpec
from mafia_workflow.workflow.traces.trace import Trace, trace_of

log = logging.getLogger(__name__)

# A model that is this late is reported. The figure on the page then rises in steps of this size.
_LATE_SECONDS = 10
_LONGEST_WARNING = 200
# The turns of which the whole table knows.
_OPEN_TURNS = (Ask.SPEECH, Ask.LAST_WORDS, Ask.FLOOR, Ask.INTERRUPT, Ask.BID, Ask.VOTE, Ask.RUNOFF)


class _OpenTurn(NamedTuple):
    """The person's turn: what the page shows of it, the action behind each option, and where the answer goes."""

    shown: dict[str, Any]
    actions: tuple[Action, ...]
    answer: asyncio.Future[Action]


@dataclass
class _Watched:
    """A seat's player, with how its current move is going."""

    player: Player
    spec: PlayerSpec
    # None while it has no move to make.
    asked_at: float | None = None
    # Why its call is being made again.
    failure: str | None = None

    async def act(self, view: View) -> Reply:
        on_retry.set(self._note_failure)
        self.failure = None
        self.asked_at = time.monotonic()
        try:
            return await self.player.act(view)
        finally:
            self.asked_at = None

    def _note_failure(self, cause: str | None) -> None:
        self.failure = cause or self.failure

    def trouble(self) -> str | None:
        """Why this move is late. It names no seat."""
        asked_at = self.asked_at
        if asked_at is None or self.spec.kind == "human":
            return None
        if self.failure:
            return f"{_in_a_sentence(self.failure)} Trying again…"
        if (waited := time.monotonic() - asked_at) > _LATE_SECONDS:
            return f"{self.spec.label} has not answered for {waited // _LATE_SECONDS * _LATE_SECONDS:g} seconds."
        return None


class Session:
    """One game, on a thread of its own. It is also the player in the person's seat.

    `choice` is what the page asked for. The game begins once `previous` has let go of the roster's models.
    """

    def __init__(self, match: Match, choice: Mapping[str, str], roster: Roster, previous: "Session | None") -> None:
        self._match = match
        self._roster = roster
        self.id = secrets.token_hex(8)
        rules = rules_text(match.rules, prompter_for(Style(), match.rules).say, None)
        self._about = {"id": self.id, "choice": choice, "rules": rules}
        # What the page shows of the game, and its whole record, as of the newest round of moves.
        self._frame: dict[str, Any] = {"loading": True}
        self._so_far: Trace | None = None
        self._seats: dict[str, _Watched] = {}
        self._turn: _OpenTurn | None = None
        # What the page shows once the game is over.
        self._ending: dict[str, Any] | None = None
        self.trace: Trace | None = None
        self.kept_as: str | None = None
        self._loop = IdleLoop()
        self._task = self._loop.create_task(self._play())
        self._thread = threading.Thread(target=self._run, args=[previous], daemon=True)
        self._thread.start()

    def state(self) -> dict[str, Any]:
        if self._ending:
            return self._about | self._ending | {"over": True, "thinking": [], "troubles": [], "turn": None}
        # The turn is read first, so that it never comes with the frame before its own.
        turn = self._turn
        troubles = sorted({trouble for seat in list(self._seats.values()) if (trouble := seat.trouble())})
        return self._about | self._frame | {"troubles": troubles, "turn": turn and turn.shown}

    def stop(self, reason: str) -> None:
        """End the game for the page at once. A model that is loading cannot be interrupted, so this does not wait."""
        self._end_with(reason)
        with suppress(RuntimeError):  # The game is over, and its loop is closed.
            self._loop.call_soon_threadsafe(self._task.cancel)

    def join(self, seconds: float | None = None) -> None:
        self._thread.join(seconds)

    def _end_with(self, error: str) -> None:
        """A game that had begun is kept as a void one."""
        self._end(self._so_far and self._so_far | {"outage": error}, {"error": _in_a_sentence(error)})

    def _end(self, trace: Trace | None, ending: dict[str, Any]) -> None:
        self._turn = None
        if self._ending is None:
            self.trace = trace
            self._ending = ending | ({"game": whole_game(trace), "you": self._match.person} if trace else {})

    def _run(self, previous: "Session | None") -> None:
        if previous:
            previous.join()
        if self._ending:
            self._task.cancel()
        with suppress(asyncio.CancelledError):
            self._loop.run_until_complete(self._task)
        self._loop.close()

    async def _play(self) -> None:
        self._roster.person = lambda: self
        try:
            self._roster.models.prepare(self._match.lineup.specs)
            episode = await play_episode(self._match, self._seat, self._watch)
            self._turn = None
            trace = trace_of(await with_beliefs(episode, self._roster))
            self._end(trace, {"error": f"It is void. {_in_a_sentence(episode.outage)}"} if episode.outage else {})
        except Exception as error:
            ours = isinstance(error, BadInput | Outage | RunFailed)
            log.error("The live game failed: %s", error, exc_info=not ours)
            message = str(error) if ours else f"A player failed with {type(error).__name__}. The terminal says why."
            self._end_with(message)
        finally:
            await self._roster.models.close()

    def _seat(self, spec: PlayerSpec, name: str, place: int, match: Match) -> Player:
        self._seats[name] = _Watched(self._roster.seat(spec, name, place, match), spec)
        return self._seats[name]

    def _watch(self, episode: Episode) -> None:
        game, person = episode.game, self._match.person
        self._so_far = trace_of(replace(episode, stop=Stop.VOID))
        scene = one_seat(game.view(person)) if person else whole_game(trace_of(episode))
        self._frame = {"game": scene, "you": person, "thinking": self._may_be_named(game)}

    def _may_be_named(self, game: Game) -> list[str]:
        """The seats that the page may show as thinking. A person is never told who is awake, or who is a model."""
        person = self._match.person
        if person is None:
            return [name for name in game.requests if self._seats[name].spec.kind != "control"]
        return [name for name, request in game.requests.items() if name != person and request.ask in _OPEN_TURNS]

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


def _in_a_sentence(cause: str) -> str:
    """A failure without the JSON or the HTML that a server sent with it."""
    words = re.split(r""":? *(?:[{<]|\[["{])""", cause, maxsplit=1)[0]
    return f"{textwrap.shorten(words, _LONGEST_WARNING, placeholder=' …').rstrip('.')}."
