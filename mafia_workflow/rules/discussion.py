"""The day's discussion, in each of its styles."""

from functools import partial
from typing import NamedTuple

from mafia_workflow.rules.actions import PASS, SILENCE, Action, Ask, Request, Verb, aimed
from mafia_workflow.rules.events import Event, Kind
from mafia_workflow.rules.table import Table

CREDITS = 3
TOP_BID = 4
BID_SPEECHES = 8

_PLAIN_SPEECH = Request(Ask.SPEECH, (SILENCE,))
_BID = Request(Ask.BID, tuple(Action(Verb.BID, bid=bid) for bid in range(TOP_BID + 1)))


def discuss(table: Table) -> None:
    if table.rules.discussion == "scheduled":
        order = table.speaking_order()
        table.tell(Event(Kind.DAY, table.day, players=order))
        _next_slot(table, _slots(order, table.rules.discussion_rounds))
        return
    table.tell(Event(Kind.DAY, table.day))
    if table.rules.discussion == "open_floor":
        _open_window(table, spent=())
    else:
        _call_bids(table, speakers=())


# Scheduled: the day is a queue of slots. A slot is its owner's name until somebody takes it.


class _Taken(NamedTuple):
    owner: str
    by: str
    text: str
    attempt: int


_Slots = tuple[str | _Taken, ...]


def _slots(order: tuple[str, ...], rounds: int) -> _Slots:
    slots: _Slots = ()
    for _ in range(rounds):
        slots += order
        order = order[1:] + order[:1]
    return slots


def _next_slot(table: Table, slots: _Slots) -> None:
    for at, slot in enumerate(slots, 1):
        if isinstance(slot, _Taken):
            table.tell_speech(Event(Kind.SPEECH, table.day, slot.by, slot.owner, slot.text), slot.attempt)
            continue
        later, request = slots[at:], _PLAIN_SPEECH
        if table.rules.overpower:
            request = Request(
                Ask.SPEECH, (SILENCE, *aimed(Verb.OVERPOWER, filter(later.__contains__, table.alive), slot))
            )
        table.ask({slot: request}, partial(_spoke, later))
        return


def _spoke(later: _Slots, table: Table) -> None:
    ((speaker, action),) = table.answers.items()
    if action and action.target:
        table.tell(Event(Kind.OVERPOWER, table.day, speaker, action.target))
        at = later.index(action.target)
        taken = _Taken(action.target, speaker, action.text, table.latest_attempt[speaker])
        later = (*later[:at], taken, *later[at + 1 :])
    else:
        table.tell_speech(Event(Kind.SPEECH, table.day, speaker, None, action.text if action else ""))
    _next_slot(table, later)


# Open floor: `spent` names the payer of each credit used today.


def _with_credit(table: Table, spent: tuple[str, ...], ask: Ask, option: Action) -> dict[str, Request]:
    left = {name: CREDITS - spent.count(name) for name in table.alive if name != option.target}
    return {name: Request(ask, (PASS, option), credits) for name, credits in left.items() if credits}


def _drawn_draft(table: Table, spent: tuple[str, ...]) -> tuple[str, str] | None:
    """One sender and their text. A draft with no text is a wait."""
    drafts = {name: action.text for name, action in table.answers.items() if action and action.text}
    if not drafts:
        return None
    sender = table.draw(tuple(drafts), "floor", len(spent))
    return sender, drafts[sender]


def _open_window(table: Table, spent: tuple[str, ...]) -> None:
    table.ask(_with_credit(table, spent, Ask.FLOOR, SILENCE), partial(_give_floor, spent=spent))


def _give_floor(table: Table, spent: tuple[str, ...]) -> None:
    if (draft := _drawn_draft(table, spent)) is None:
        return
    speaker, text = draft
    spent += (speaker,)
    table.tell(Event(Kind.FLOOR, table.day, speaker))
    rivals = _with_credit(table, spent, Ask.INTERRUPT, Action(Verb.OVERPOWER, speaker))
    table.ask(rivals if table.rules.overpower else {}, partial(_hold_floor, spent=spent, text=text))


def _hold_floor(table: Table, spent: tuple[str, ...], text: str) -> None:
    speaker = spent[-1]
    if draft := _drawn_draft(table, spent):
        rival, text = draft
        spent += (rival,)
        table.tell(Event(Kind.OVERPOWER, table.day, rival, speaker))
        table.tell_speech(Event(Kind.SPEECH, table.day, rival, speaker, text))
    else:
        table.tell_speech(Event(Kind.SPEECH, table.day, speaker, None, text))
    _open_window(table, spent)


# Bidding: bids stay sealed. The table learns only who speaks.


def _call_bids(table: Table, speakers: tuple[str, ...]) -> None:
    if len(speakers) < BID_SPEECHES:
        bidders = [name for name in table.alive if name not in speakers[-1:]]
        table.ask(dict.fromkeys(bidders, _BID), partial(_award_bid, speakers=speakers))


def _award_bid(table: Table, speakers: tuple[str, ...]) -> None:
    bids = {name: (action.bid or 0) if action else 0 for name, action in table.answers.items()}
    top = max(bids.values())
    speaker = table.draw(tuple(name for name, bid in bids.items() if bid == top), "bid", len(speakers))
    table.then(partial(_call_bids, speakers=(*speakers, speaker)))
    table.ask({speaker: _PLAIN_SPEECH}, partial(_spoke, ()))
