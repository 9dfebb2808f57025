"""A control's reports in many wordings, so that a model which copies it meets language and not one sentence."""

from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path

import yaml

from mafia_workflow.players.player import Player, Reply
from mafia_workflow.rules import Action, Role, View, chance
from mafia_workflow.rules.claims import Claim, Says


@cache
def wordings(voice: str, says: Says) -> tuple[str, ...]:
    """With `{target}`, `{killer}` and `{role}` left to fill in. There are none for a claim that is no report."""
    book = yaml.safe_load(Path(__file__).with_name("voices.yaml").read_text(encoding="utf-8"))[voice]
    return tuple(frame.replace("{verdict}", verdict) for frame, verdict in product(book["frames"], book.get(says, ())))


def voiced(action: Action, view: View, voice: str) -> Action:
    """A script's report, in one of the voice's wordings. Under `speech: claims`, only the menu's is legal."""
    if not (action.text and view.open_ended):
        return action
    reports = {text: claim for claim in view.menu.values() for text in _texts(claim, view, "plain")}
    claim = (view.menu | reports).get(action.text)
    if claim is None:
        return action
    fitting = [text for text in _texts(claim, view, voice) if len(text) <= view.rules.speech_limit] or [action.text]
    # The seating differs from seed to seed, so it stands in for the seed, which no view holds.
    return action._replace(text=chance.pick(fitting, *view.players, view.player, len(view.events), action.text))


def _texts(claim: Claim, view: View, voice: str) -> list[str]:
    rules = view.rules
    role = Role.SEER if view.role is Role.SEER or not rules.detective else Role.DETECTIVE
    words = {"target": claim.target, "killer": rules.killer.title(), "role": role.title()}
    return [wording.format(**words) for wording in wordings(voice, claim.says)]


class Voiced:
    """A player whose reports are reworded."""

    def __init__(self, player: Player, voice: str) -> None:
        self._player = player
        self._voice = voice

    async def act(self, view: View) -> Reply:
        reply = await self._player.act(view)
        return replace(reply, action=reply.action and voiced(reply.action, view, self._voice))
