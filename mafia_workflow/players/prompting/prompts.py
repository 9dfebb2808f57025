"""A view as a prompt. Nothing but the view goes in, so a prompt can leak no more than a view does."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache

from mafia_workflow.config.schema import Style
from mafia_workflow.players.names import names_in
from mafia_workflow.players.prompting.labels import Renaming, relative
from mafia_workflow.players.prompting.narration import narrate
from mafia_workflow.players.prompting.phrasebook import Phrasebook
from mafia_workflow.players.prompting.rules_text import rules_text
from mafia_workflow.rules import Action, Ask, Event, Kind, Request, Role, Rules, Verb, View, chance
from mafia_workflow.rules.actions import PASS, SPOKEN

# What may be left out of a history that is too long. Roles, clues, deaths and days never are.
_CHATTER = (Kind.SPEECH, Kind.LAST_WORDS, Kind.TALK, Kind.FLOOR, Kind.OVERPOWER, Kind.BALLOTS)
# Their phrases list every answer. Other turns list only targets, and have a pass only under `night_pass`.
_OFFER_THEIR_OWN_PASS = (Ask.POTION, Ask.SHOOT, Ask.FLOOR, Ask.INTERRUPT, Ask.VOTE, Ask.RUNOFF)
_NOTICES = (Kind.WARNING, Kind.FORFEIT)
_ENDS_IN_A_QUOTATION = re.compile(r'[:：] ?["“][^"”]+["”]\s*$')


class Prompter:
    def __init__(self, style: Style, rules: Rules) -> None:
        self.style = style
        self._rules = rules
        self.say = Phrasebook(style, rules)
        self.system = rules_text(rules, self.say, "choice" if style.answer == "choice" else "text")
        self._line = lru_cache(maxsize=2**14)(lambda event, players: narrate(event, self.say, rules, players))
        self._mentions = lru_cache(maxsize=2**14)(self._names_in_line)
        self._answers = lru_cache(maxsize=2**10)(self._worded)
        # The games of a group pass through the same positions.
        self._relative = lru_cache(maxsize=2**10)(self._under_relative_labels)

    def as_shown(self, view: View, order_key: chance.Key) -> tuple[View, Renaming | None]:
        """The view under the labels that the seat reads, and the renaming back to real names if one is needed."""
        return (view, None) if self.style.labels == "names" else self._relative(view, order_key)

    def _under_relative_labels(self, view: View, order_key: chance.Key) -> tuple[View, Renaming]:
        compact, players = self.style.prompt == "compact", tuple(sorted(view.players))
        return relative(view, (lambda event: self._mentions(event, players)) if compact else None, order_key)

    def _names_in_line(self, event: Event, players: tuple[str, ...]) -> list[str]:
        # Ballots are listed in seat order, which must not decide the labels.
        return [] if event.ballots else names_in(self._line(event, players), players)

    def answers(self, view: View) -> Mapping[str, Action]:
        """The wording of each legal action."""
        return self._answers(view._replace(events=(), day=0))

    def _worded(self, view: View) -> dict[str, Action]:
        wordings: dict[str, Action] = {}
        for action in view.legal_actions:
            wordings.setdefault(self.wording(action, view), action)
        return wordings

    def update(self, view: View, seen: int, order_key: chance.Key) -> str:
        """The next message of a chat: what has happened since the first `seen` events, and the question."""
        # A speech that the model made is already in the chat, as its reply.
        author = view.player if "speech" in self.style.decisions_of(view.role) else None
        news = (e for e in view.events[seen:] if e.kind is not Kind.SPEECH or e.player != author or e.target)
        return _message([*self._lines(news, view), self.turn_question(view, order_key)])

    def recap(self, view: View, order_key: chance.Key, dropped: int = 0) -> str:
        """The whole view in one message, less its oldest `dropped` speeches and ballots."""
        return _message([self.history(view, dropped), self.turn_question(view, order_key)])

    def history(self, view: View, dropped: int = 0) -> str:
        """A recap with no question."""
        left_out = set([at for at, event in enumerate(view.events) if event.kind in _CHATTER][:dropped])
        left_out |= {at for at, event in enumerate(view.events[:-1]) if event.kind in _NOTICES}
        events = [event for at, event in enumerate(view.events) if at not in left_out]
        if self.style.prompt == "compact":
            # Public history first, so that seats share a prefix.
            events.sort(key=lambda event: event.audience is not None)
        opening = [self.say("seats", players=self.say.listed(view.players))]
        if dropped:
            opening.append(self.say("shortened"))
        return _message(opening + self._lines(events, view))

    def _lines(self, events: Iterable[Event], view: View) -> list[str]:
        return [self._line(event, view.players) for event in events]

    def turn_question(self, view: View, order_key: chance.Key) -> str:
        return self.question(view.turn, view, _order(view, self.style, order_key))

    def question(self, request: Request, view: View, order: Sequence[str]) -> str:
        """Who the seat is, what it is asked, and the form of its reply. It lists the players in this order."""
        return _message([self._identity(view), self._ask(request, view, order), self._format(request)])

    def _identity(self, view: View) -> str:
        role = view.role
        goal = self.say(f"goal.{Role.POSSESSED if role is Role.POSSESSED else role.side}")
        return self.say("identity", player=view.player, role=self.say.role(role), goal=goal)

    def _format(self, request: Request) -> str:
        verbs = {option.verb for option in request.options}
        if verbs.isdisjoint(SPOKEN):
            # Asked for its "choice" among players, a model often makes a speech of it.
            are_names = len(verbs) == 1 and all(option.target for option in request.options)
            return self.say("format.name" if are_names and request.ask is not Ask.POTION else "format.choice")
        if request.closed:
            return self.say("format.choice")
        if request.ask is Ask.INTERRUPT:
            return self.say("format.interrupt")
        if self._rules.speech == "claims":
            return self.say("format.choice" if request.ask is Ask.TALK else "format.claim")
        return self.say("format.talk" if request.ask is Ask.TALK else "format.speech")

    def _ask(self, request: Request, view: View, order: Sequence[str]) -> str:
        options = sorted(request.options, key=lambda o: order.index(o.target) if o.target else len(order))
        fields = {
            "targets": self.say.listed([option.target for option in options if option.target]),
            "answers": self.say.listed([self.wording(option, view) for option in options]),
            "credits": request.credits,
        }
        question = self.say("ask.reveal" if request.closed else f"ask.{request.ask}", **fields)
        if request.ask is Ask.SPEECH and fields["targets"]:
            question = f"{question} {self.say('ask.may_overpower', **fields)}".strip()
        if request.ask not in _OFFER_THEIR_OWN_PASS and PASS in request.options:
            question = f"{question} {self.say('ask.may_pass')}".strip()
        return question

    def asks_for_quotes(self, request: Request) -> bool:
        """Whether this turn's format shows its speech in quotation marks."""
        return bool(_ENDS_IN_A_QUOTATION.search(self._format(request)))

    def wording(self, action: Action, view: View, is_quoted: bool = False) -> str:
        claim = view.menu.get(action.text) if action.text else None
        text = self.say.claim(claim) if claim else action.text
        if text and is_quoted:
            text = '"' + re.sub('["“”「」]', "'", text) + '"'
        match action.verb:
            case Verb.OVERPOWER:
                key = "answer.overpower" if text else "answer.overpower_silently"
                return self.say(key, target=action.target, text=text)
            case Verb.HEAL | Verb.POISON:
                return self.say(f"answer.{action.verb}", target=action.target)
            case Verb.BID:
                return str(action.bid)
            case _:
                return text or action.target or self.say("answer.pass")


def _message(lines: Iterable[str]) -> str:
    return "\n".join(filter(None, lines))


def _order(view: View, style: Style, key: chance.Key) -> tuple[str, ...]:
    """Every seat is ranked, so that the order says nothing about who is a legal target."""
    if (style.labels, style.prompt) == ("relative", "compact"):
        # These labels already follow the seed's speaking order. A shuffle would make equal positions differ.
        return view.players
    return chance.shuffled(view.players, *key, view.day, view.turn.ask)


def listed_order(view: View, style: Style, key: chance.Key) -> list[str]:
    """The players, by their real names, in the order in which this turn's question lists them."""
    shown, back = prompter_for(style, view.rules).as_shown(view, key)
    return [back.text(name) if back else name for name in _order(shown, style, key)]


def chatter_to_drop(view: View) -> Iterator[int]:
    """How many speeches to leave out of a prompt on each try at making it fit: none, half, three quarters... all."""
    chatter = kept = sum(event.kind in _CHATTER for event in view.events)
    yield 0
    while kept:
        kept //= 2
        yield chatter - kept


@lru_cache(maxsize=64)
def prompter_for(style: Style, rules: Rules) -> Prompter:
    return Prompter(style, rules)
