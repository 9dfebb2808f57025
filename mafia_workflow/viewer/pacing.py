"""When a person in a live game is shown what has happened, so that no pause tells them who was moving.

A script answers at once and a model takes seconds. If only the Mafia is a model, a pause before Bob's
speech would name Bob. So the person is shown the moves between two of their turns together. The wait
for them is worked out from what the person is about to see, and never from who really moved.
"""

import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

from mafia_workflow.rules import Ask, Event, Game, Kind, Rules, Side, View
from mafia_workflow.rules.events import DEPARTURES
from mafia_workflow.rules.powers import power_of
from mafia_workflow.rules.roles import KILLERS
from mafia_workflow.workflow.episode import Match

Frame = dict[str, Any]

# The turns of which the whole table knows.
OPEN_TURNS = (Ask.SPEECH, Ask.LAST_WORDS, Ask.FLOOR, Ask.INTERRUPT, Ask.BID, Ask.VOTE, Ask.RUNOFF)
_MOVES_OF_ONE = (Kind.SPEECH, Kind.LAST_WORDS, Kind.TALK, Kind.OVERPOWER)
# How much longer than its usual move a model may take, before its lateness shows.
_MARGIN = 1.5


class Pacer:
    """Holds each frame of the game back until it is due. Among scripts, or with no person, nothing waits."""

    def __init__(self, match: Match) -> None:
        self._person = match.person
        self._model_seats = sum(match.lineup.players[role].kind != "control" for role in match.rules.cast)
        self.is_pacing = bool(match.person and self._model_seats)
        # Where one player has every other seat, a pause by day tells nothing.
        self.hides_speakers = self.is_pacing and len(set(match.lineup.players.values())) > 1
        # The seconds that are allowed for one move of a model.
        self.pace = 0.0
        self._timings: list[float] = []
        self._frames: list[tuple[float, Frame]] = []
        self._last_view: View | None = None
        self._waiting_since = 0.0

    def note_move(self, seconds: float) -> None:
        self._timings.append(seconds)

    def wants_frame(self, game: Game) -> bool:
        """Whether the page is to be shown the game as it stands before this round of moves."""
        if self._person is None or self._last_view is None or self._person in game.requests:
            return True
        view = game.view(self._person)
        if view.events == self._last_view.events:
            return False
        if _is_night(view.events):
            return not _is_night(self._last_view.events) or view.day != self._last_view.day
        is_open = all(request.ask in OPEN_TURNS for request in game.requests.values())
        return is_open and not (self.hides_speakers and self._person in game.alive)

    def add(self, game: Game, frame: Frame) -> None:
        if self._person is None:
            self._frames = [(0.0, frame)]
            return
        view, before = game.view(self._person), self._last_view
        wait = self.pace * self._moves_between(before, view) if before else 0.0
        self._waiting_since = max(time.monotonic(), self._waiting_since + wait)
        self._frames.append((self._waiting_since, frame))
        self._last_view = view
        # Only once a day, because a pace that changed after each move would show that a model had moved.
        if self.is_pacing and self._timings and (before is None or before.day != view.day):
            upper_quartile = sorted(self._timings)[3 * len(self._timings) // 4]
            self.pace = _MARGIN * upper_quartile

    def person_moved(self) -> None:
        self._waiting_since = time.monotonic()

    def due(self) -> tuple[Frame, bool]:
        """The newest frame that may be shown, and whether it is the newest of all."""
        frames, now = list(self._frames), time.monotonic()
        shown = [frame for when, frame in frames if when <= now]
        return shown[-1] if shown else {"loading": True}, len(shown) == len(frames)

    def _moves_between(self, before: View, after: View) -> int:
        """The most moves that models can have made one after another, for all that the person knows."""
        at_night = _night_moves(before) if _is_night(before.events) else 0
        if not self.hides_speakers:
            return at_night
        news = after.events[len(before.events) :]
        movers = Counter(event.player for event in news if event.kind in _MOVES_OF_ONE and event.player != self._person)
        one_by_one = sum(count for _, count in movers.most_common(self._model_seats))
        return at_night + one_by_one + _sealed_rounds(after.rules, news)


def _sealed_rounds(rules: Rules, news: Sequence[Event]) -> int:
    """The most rounds behind these events in which the person cannot tell who moved."""
    kinds = Counter(event.kind for event in news)
    rounds = kinds[Kind.BALLOTS]
    if rules.discussion != "scheduled":
        # Bids or drafts come before each speech, and one more round may have led to none.
        rounds += kinds[Kind.SPEECH] + kinds[Kind.FLOOR] + 1
    if any(power_of(role).on_leaving for role in rules.roles):
        # Whoever leaves may be a Hunter, whose pass leaves no event.
        rounds += sum(kinds[kind] for kind in DEPARTURES)
    return rounds


def _is_night(events: Sequence[Event]) -> bool:
    phases = [event.kind for event in events if event.kind in (Kind.NIGHT, Kind.DAY, Kind.DEATH, Kind.QUIET_NIGHT)]
    return phases[-1:] == [Kind.NIGHT]


def _night_moves(view: View) -> int:
    """The longest night that the rules allow: the Mafia's talk, the sealed moves, and the moves before dawn."""
    rules = view.rules
    hears_the_talk = view.role in KILLERS and view.player in view.alive
    talk = 0 if hears_the_talk or rules.mafia == 1 else rules.mafia_talk_rounds * rules.mafia
    before_dawn = sum(power_of(role).before_dawn is not None for role in rules.cast)
    return talk + 1 + before_dawn


def practice_turn(rules: Rules, side: Side) -> View | None:
    """This side's first speech or vote in another game. A model's answer to it sets the first pace."""
    game = Game(rules)
    while name := game.current_player:
        view = game.view(name)
        if view.role.side is side and view.turn.ask in (Ask.SPEECH, Ask.FLOOR, Ask.VOTE):
            return view
        game.apply(name, view.legal_actions[0])
    return None
