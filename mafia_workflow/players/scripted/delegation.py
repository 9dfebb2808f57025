"""A seat in which a model makes some kinds of decision, and a control makes the rest."""

from collections.abc import Sequence

from mafia_workflow.config.schema import DecisionKind
from mafia_workflow.players.player import Player, Reply
from mafia_workflow.players.scripted.controls import CONTROLS, Random
from mafia_workflow.rules import Action, Ask, Side, View
from mafia_workflow.rules.actions import PASS, SILENCE

# Every other turn is a `night` decision.
_KINDS: dict[Ask, DecisionKind] = {
    **dict.fromkeys((Ask.VOTE, Ask.RUNOFF), "vote"),
    **dict.fromkeys((Ask.SPEECH, Ask.FLOOR, Ask.INTERRUPT, Ask.BID, Ask.LAST_WORDS), "speech"),
}


def kind_of(ask: Ask) -> DecisionKind:
    return _KINDS.get(ask, "night")


def control_for(names: Sequence[str], side: Side) -> type[Random] | None:
    return next((CONTROLS[name] for name in names if CONTROLS[name].side in (None, side)), None)


class Script:
    """The first of these controls that plays the seat's side."""

    def __init__(self, names: Sequence[str], seed: int, place: int) -> None:
        self._controls = {side: kind.seated(seed, place) for side in Side if (kind := control_for(names, side))}

    def plays(self, side: Side) -> bool:
        return side in self._controls

    async def act(self, view: View) -> Reply:
        return Reply(self.decide(view))

    def decide(self, view: View) -> Action:
        action = self._controls[view.role.side].decide(view)
        return view.turn.options[0] if view.turn.closed and action.text else action


class Delegating:
    """On a side that no delegate plays, the model makes every decision.

    Under `reveal`, the control words each claim, and the model decides whether it is said.
    """

    def __init__(self, model: Player, decisions: Sequence[DecisionKind], delegate: Script) -> None:
        self._model, self._decisions, self._delegate = model, decisions, delegate

    async def act(self, view: View) -> Reply:
        turn = view.turn
        if kind_of(turn.ask) in self._decisions or not self._delegate.plays(view.role.side):
            return await self._model.act(view)
        action = self._delegate.decide(view)
        if not (action.text and "reveal" in self._decisions):
            return Reply(action)
        options = action, PASS if PASS in turn.options else SILENCE
        return await self._model.act(view._replace(request=turn._replace(options=options, closed=True)))
