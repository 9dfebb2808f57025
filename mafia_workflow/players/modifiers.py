"""The words that may stand before any player's name, as in `deaf:coordinated`, and what each wraps it in."""

from collections.abc import Callable

from mafia_workflow.players.disguises import DISGUISES
from mafia_workflow.players.player import Player, Reply
from mafia_workflow.rules import Kind, Verb, View
from mafia_workflow.rules.actions import PASS, SILENCE


def deafened(view: View) -> View:
    heard = (e for e in view.events if e.kind not in (Kind.SPEECH, Kind.LAST_WORDS) or e.player == view.player)
    return view._replace(events=tuple(heard))


class Deaf:
    """Others' speeches leave its view, before any labels are given."""

    def __init__(self, player: Player) -> None:
        self._player = player

    async def act(self, view: View) -> Reply:
        return await self._player.act(deafened(view))


class Mute:
    """Whatever it would have said aloud becomes silence."""

    def __init__(self, player: Player) -> None:
        self._player = player

    async def act(self, view: View) -> Reply:
        reply = await self._player.act(view)
        if reply.action is None or reply.action.verb not in (Verb.SPEAK, Verb.OVERPOWER):
            return reply
        return Reply(PASS if PASS in view.turn.options else SILENCE, call=reply.call)


WRAPPERS: dict[str, Callable[[Player], Player]] = {"deaf": Deaf, "mute": Mute}
VOICES = ("varied", "unseen")
MODIFIERS = (*WRAPPERS, *VOICES, *DISGUISES)
