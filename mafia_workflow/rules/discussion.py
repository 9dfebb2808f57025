"""The day's discussion, in each of its styles."""

from functools import partial
from typing import NamedTuple

from mafia_workflow.rules.actions import PASS, SILENCE, Action, Ask, Request, Verb, aimed
from mafia_workflow.rules.events import Event, Kind
from mafia_workflow.rules.state import GameState

CREDITS = 3
TOP_BID = 4
BID_SPEECHES = 8

_PLAIN_SPEECH = Request(Ask.SPEECH, (SILENCE,))
_BID = Request(Ask.BID, tuple(Action(Verb.BID, bid=bid) for bid in range(TOP_BID + 1)))


def discuss(state: GameState) -> None:
    if state.rules.discussion == "scheduled":
        _schedule(state)
        return
    state.tell(Event(Kind.DAY, state.day))
    if state.rules.discussion == "open_floor":
        _open_window(state, spent=())
    else:
        _call_bids(state, speakers=())


# Scheduled: the day is a queue of slots. A slot is its owner's name until somebody takes it.


class _Taken(NamedTuple):
    owner: str
    by: str
    text: str
    attempt: int


_Slots = tuple[str | _Taken, ...]


def _schedule(state: GameState) -> None:
    """An announced order moves on by one seat in each round. A secret one is drawn anew."""
    slots: _Slots = ()
    if state.rules.speaking_order == "secret":
        state.tell(Event(Kind.DAY, state.day))
        for number in range(state.rules.discussion_rounds):
            slots += state.speaking_order("round", number)
    else:
        order = state.speaking_order()
        state.tell(Event(Kind.DAY, state.day, players=order))
        for _ in range(state.rules.discussion_rounds):
            slots += order
            order = order[1:] + order[:1]
    _next_slot(state, slots)


def _next_slot(state: GameState, slots: _Slots) -> None:
    for at, slot in enumerate(slots, 1):
        if isinstance(slot, _Taken):
            state.tell_speech(Event(Kind.SPEECH, state.day, slot.by, slot.owner, slot.text), slot.attempt)
            continue
        later, request = slots[at:], _PLAIN_SPEECH
        if state.rules.overpower:
            request = Request(
                Ask.SPEECH, (SILENCE, *aimed(Verb.OVERPOWER, filter(later.__contains__, state.alive), slot))
            )
        state.ask({slot: request}, partial(_spoke, later))
        return


def _spoke(later: _Slots, state: GameState) -> None:
    ((speaker, action),) = state.answers.items()
    if action and action.target:
        state.tell(Event(Kind.OVERPOWER, state.day, speaker, action.target))
        at = later.index(action.target)
        taken = _Taken(action.target, speaker, action.text, state.latest_attempt[speaker])
        later = (*later[:at], taken, *later[at + 1 :])
    else:
        state.tell_speech(Event(Kind.SPEECH, state.day, speaker, None, action.text if action else ""))
    _next_slot(state, later)


# Open floor: `spent` names the payer of each credit used today.


def _with_credit(state: GameState, spent: tuple[str, ...], ask: Ask, option: Action) -> dict[str, Request]:
    left = {name: CREDITS - spent.count(name) for name in state.alive if name != option.target}
    return {name: Request(ask, (PASS, option), credits) for name, credits in left.items() if credits}


def _drawn_draft(state: GameState, spent: tuple[str, ...]) -> tuple[str, str] | None:
    """One sender and their text. A draft with no text is a wait."""
    drafts = {name: action.text for name, action in state.answers.items() if action and action.text}
    if not drafts:
        return None
    sender = state.draw(tuple(drafts), "floor", len(spent))
    return sender, drafts[sender]


def _open_window(state: GameState, spent: tuple[str, ...]) -> None:
    state.ask(_with_credit(state, spent, Ask.FLOOR, SILENCE), partial(_give_floor, spent=spent))


def _give_floor(state: GameState, spent: tuple[str, ...]) -> None:
    if (draft := _drawn_draft(state, spent)) is None:
        return
    speaker, text = draft
    spent += (speaker,)
    state.tell(Event(Kind.FLOOR, state.day, speaker))
    rivals = _with_credit(state, spent, Ask.INTERRUPT, Action(Verb.OVERPOWER, speaker))
    state.ask(rivals if state.rules.overpower else {}, partial(_hold_floor, spent=spent, text=text))


def _hold_floor(state: GameState, spent: tuple[str, ...], text: str) -> None:
    speaker = spent[-1]
    if draft := _drawn_draft(state, spent):
        rival, text = draft
        spent += (rival,)
        state.tell(Event(Kind.OVERPOWER, state.day, rival, speaker))
        state.tell_speech(Event(Kind.SPEECH, state.day, rival, speaker, text))
    else:
        state.tell_speech(Event(Kind.SPEECH, state.day, speaker, None, text))
    _open_window(state, spent)


# Bidding: bids stay sealed. The players learn only who speaks.


def _call_bids(state: GameState, speakers: tuple[str, ...]) -> None:
    if len(speakers) < BID_SPEECHES:
        bidders = [name for name in state.alive if name not in speakers[-1:]]
        state.ask(dict.fromkeys(bidders, _BID), partial(_award_bid, speakers=speakers))


def _award_bid(state: GameState, speakers: tuple[str, ...]) -> None:
    bids = {name: (action.bid or 0) if action else 0 for name, action in state.answers.items()}
    top = max(bids.values())
    speaker = state.draw(tuple(name for name, bid in bids.items() if bid == top), "bid", len(speakers))
    state.then(partial(_call_bids, speakers=(*speakers, speaker)))
    state.ask({speaker: _PLAIN_SPEECH}, partial(_spoke, ()))
