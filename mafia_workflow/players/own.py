"""A user's own player: a function from a view to an action, or an object with such an `act`. Either may be async."""

import inspect
import json
from numbers import Integral
from typing import Any

from mafia_workflow.errors import BadInput, RunFailed
from mafia_workflow.players.player import Reply
from mafia_workflow.players.reading.choosing import Unreadable
from mafia_workflow.rules import Action, Verb, View


def check_player(code: Any, label: str) -> None:
    if not (callable(getattr(code, "act", None)) or (callable(code) and not inspect.isclass(code))):
        raise BadInput(f"{label} is not a player. That is a function from a View to an Action, or has one called act.")


class OwnPlayer:
    """A class is made once for each seat. A function or an object is shared by all of its seats."""

    def __init__(self, code: Any, label: str) -> None:
        player: Any = code() if inspect.isclass(code) else code
        self._act = getattr(player, "act", player)
        self._label = label

    async def act(self, view: View) -> Reply:
        try:
            action = self._act(view)
            action = await action if inspect.isawaitable(action) else action
        except Unreadable as mistake:
            return Reply(None, str(mistake))
        except (EOFError, SystemExit) as error:
            # Either would end the command with no traceback.
            raise RuntimeError(f"The player {self._label} raised {error!r}.") from error
        if not is_well_formed(action):
            raise RunFailed(
                f"The player {self._label} gave {action!r}, and must give an Action such as those in "
                f"view.legal_actions. This turn's first is {json.dumps(view.legal_actions[0].to_json())}."
            )
        return Reply(action._replace(verb=Verb(action.verb), bid=None if action.bid is None else int(action.bid)))


def is_well_formed(action: Any) -> bool:
    """Whether it is legal is for the rules to say."""
    if not isinstance(action, Action) or action.verb not in list(Verb):
        return False
    return (
        isinstance(action.target, str | None)
        and isinstance(action.text, str)
        and isinstance(action.bid, Integral | None)
    )
