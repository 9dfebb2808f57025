"""A seat in which a model makes some kinds of decision, and a control makes the rest."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from mafia_workflow.config.schema import DecisionKind, Style
from mafia_workflow.players.player import Player, Reply
from mafia_workflow.players.scripted.controls import CONTROLS
from mafia_workflow.players.scripted.random_play import Random
from mafia_workflow.rules import Action, Ask, Role, Side, View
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


def is_delegated(style: Style, role: Role, ask: Ask) -> bool:
    """Whether a script takes this turn. On a side that no delegate plays, the model makes every decision."""
    return kind_of(ask) not in style.decisions_of(role) and control_for(style.delegate, role.side) is not None


def who_decides(style: Style, roles: Collection[Role]) -> str:
    """In whole sentences: which decisions of these roles the model makes, and which a script makes."""
    sharing: dict[tuple[DecisionKind, ...], list[str]] = defaultdict(list)
    for role in sorted(roles):
        if style.delegates(role) and control_for(style.delegate, role.side):
            sharing[style.decisions_of(role)].append(role.title())
    if not sharing:
        return "The model made every decision."
    sentences = [
        f"As {' and '.join(names)}, the model made only these decisions: {', '.join(decisions)}."
        for decisions, names in sharing.items()
    ]
    return " ".join([*sentences, f"The script `{', '.join(style.delegate)}` made the others."])


class Script:
    """The first of these controls that plays the seat's side."""

    def __init__(self, names: Sequence[str], seed: int, place: int, language: str) -> None:
        self._controls = {
            side: kind.seated(seed, place, language) for side in Side if (kind := control_for(names, side))
        }

    async def act(self, view: View) -> Reply:
        return Reply(self.decide(view))

    def decide(self, view: View) -> Action:
        action = self._controls[view.role.side].decide(view)
        return view.turn.options[0] if view.turn.closed and action.text else action


class Delegating:
    """A model, and the script that takes the turns which its style leaves out.

    Under `reveal`, the control words each claim, and the model decides whether it is said.
    """

    def __init__(self, model: Player, style: Style, delegate: Script) -> None:
        self._model = model
        self._style = style
        self._delegate = delegate

    async def act(self, view: View) -> Reply:
        turn = view.turn
        if not is_delegated(self._style, view.role, turn.ask):
            return await self._model.act(view)
        action = self._delegate.decide(view)
        if not (action.text and "reveal" in self._style.decisions_of(view.role)):
            return Reply(action)
        options = action, PASS if PASS in turn.options else SILENCE
        return await self._model.act(view._replace(request=turn._replace(options=options, closed=True)))
