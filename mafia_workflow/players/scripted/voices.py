"""A control's reports in many wordings, so that a model which copies it meets language and not one sentence."""

from dataclasses import replace
from functools import cache, lru_cache
from itertools import product
from pathlib import Path

import yaml

from mafia_workflow.config.schema import Style
from mafia_workflow.players.player import Player, Reply
from mafia_workflow.players.prompting.phrasebook import Phrasebook
from mafia_workflow.rules import Action, Role, Rules, View, chance
from mafia_workflow.rules.claims import Claim, Says

# The sentences of the menu, as the prompts word them.
MENU = "menu"


@cache
def wordings(voice: str, says: Says, language: str = "en") -> tuple[str, ...]:
    """With `{target}`, `{killer}` and `{role}` left to fill in. There are none for a claim that is no report."""
    book = yaml.safe_load(Path(__file__).with_name("voices.yaml").read_text(encoding="utf-8"))[language].get(voice, {})
    pairs = product(book.get("frames", ()), book.get(says, ()))
    return tuple(frame.replace("{verdict}", verdict) for frame, verdict in pairs)


def voiced(action: Action, view: View, voice: str, language: str) -> Action:
    """A script's sentence, in one of the voice's wordings. Under `speech: claims`, only the menu's is legal."""
    if not (action.text and view.open_ended):
        return action
    menu = view.menu
    claim = menu.get(action.text) or next(
        (each for each in menu.values() for own in ("plain", MENU) if action.text in _texts(each, view, own, language)),
        None,
    )
    if claim is None:
        return action
    fitting = [text for text in _texts(claim, view, voice, language) if len(text) <= view.rules.speech_limit]
    # A view hides the seed, so we derive one from the order of the players.
    key: chance.Key = (*view.players, view.player, len(view.events), action.text)
    return action._replace(text=chance.pick(fitting or _texts(claim, view, MENU, language), *key))


def _texts(claim: Claim, view: View, voice: str, language: str) -> list[str]:
    say = _phrasebook(language, view.rules)
    role = Role.SEER if view.role is Role.SEER or not view.rules.detective else Role.DETECTIVE
    words = {"target": claim.target, "killer": say.role(view.rules.killer), "role": say.role(role)}
    return [wording.format(**words) for wording in wordings(voice, claim.says, language)] or [say.claim(claim)]


@lru_cache(maxsize=64)
def _phrasebook(language: str, rules: Rules) -> Phrasebook:
    return Phrasebook(Style.model_validate({"language": language}), rules)


class Voiced:
    """A player whose reports are reworded."""

    def __init__(self, player: Player, voice: str, language: str) -> None:
        self._player = player
        self._voice = voice
        self._language = language

    async def act(self, view: View) -> Reply:
        reply = await self._player.act(view)
        return replace(reply, action=reply.action and voiced(reply.action, view, self._voice, self._language))
