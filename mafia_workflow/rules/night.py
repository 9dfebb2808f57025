"""The night: Mafia's talk, the sealed night actions, and dawn. Special roles take part through `powers/`."""

from functools import partial

from mafia_workflow.rules.actions import PASS, Action, Ask, Request, Verb, aimed
from mafia_workflow.rules.events import Event, Kind
from mafia_workflow.rules.farewell import farewell
from mafia_workflow.rules.powers import Power, as_phase, power_of
from mafia_workflow.rules.roles import KILLERS, Role
from mafia_workflow.rules.state import GameState, check_winner

_VERB_ORDER = {verb: place for place, verb in enumerate(Verb)}


def night(state: GameState) -> None:
    state.tell(Event(Kind.NIGHT, state.day))
    state.victim, state.is_victim_saved, state.also_dying = None, False, ()
    if state.rules.fixed_night:
        _play_fixed_night(state)
        return
    for name, power in _powers(state).items():
        if power.at_nightfall:
            power.at_nightfall(state, name)
    state.then(_act)
    if state.rules.mafia_talk_rounds and len(state.living(*KILLERS)) > 1 and not _has_only_checks(state):
        state.then(partial(_talk, proposals=()))


def _play_fixed_night(state: GameState) -> None:
    """Nobody has a turn. Each check finds a Mafia, and a Villager dies."""
    for name, power in _powers(state).items():
        if power.checks and power.night_move:
            power.night_move(state, name, Action(Verb.CHECK, state.draw(state.living(*KILLERS), "check", name)))
    villagers = state.living(Role.VILLAGER)
    if villagers and not _has_only_checks(state):
        state.victim = state.draw(villagers, "kill")
    state.then(_dawn)


def _powers(state: GameState) -> dict[str, Power]:
    return {name: power_of(state.roles[name]) for name in state.alive}


def _is_first_night(state: GameState) -> bool:
    return state.day == (1 if state.rules.first_phase == "night" else 2)


def _has_only_checks(state: GameState) -> bool:
    return not state.rules.first_night_kill and _is_first_night(state)


def _prey(state: GameState) -> tuple[str, ...]:
    return tuple([name for name in state.alive if state.rules.kill_partner or state.roles[name] not in KILLERS])


def _talk(state: GameState, proposals: tuple[str | None, ...]) -> None:
    """Mafia speak in seat order. A round in which all propose the same victim ends the talk."""
    pack = state.living(*KILLERS)
    rounds, place = divmod(len(proposals), len(pack))
    if rounds and place == 0:
        agreed = proposals[-1] is not None and len(set(proposals[-len(pack) :])) == 1
        if agreed or rounds == state.rules.mafia_talk_rounds:
            return
    options = (Action(Verb.TALK), *aimed(Verb.TALK, _prey(state)))
    state.ask({pack[place]: Request(Ask.TALK, options)}, partial(_talked, proposals=proposals))


def _talked(state: GameState, proposals: tuple[str | None, ...]) -> None:
    ((player, action),) = state.answers.items()
    action = action or Action(Verb.TALK)
    state.tell(Event(Kind.TALK, state.day, player, action.target, action.text, audience=state.living(*KILLERS)))
    _talk(state, (*proposals, action.target))


def _act(state: GameState) -> None:
    requests = {}
    has_only_checks = _has_only_checks(state)
    for name, power in _powers(state).items():
        if has_only_checks and not power.checks:
            continue
        if state.roles[name] in KILLERS:
            requests[name] = Request(Ask.KILL, aimed(Verb.KILL, _prey(state)))
        elif power.night_turn:
            requests[name] = power.night_turn(state, name)
    if state.rules.night_pass:
        requests = {name: request._replace(options=(*request.options, PASS)) for name, request in requests.items()}
    state.ask(requests, _acted)


def _acted(state: GameState) -> None:
    if ballots := state.ballots(Verb.KILL):
        state.victim = state.draw(state.leaders(ballots), "kill")
        state.tell(Event(Kind.KILL, state.day, None, state.victim, ballots=ballots, audience=state.living(*KILLERS)))
    powers = _powers(state)
    moves = [(name, action) for name, action in state.answers.items() if action and action != PASS]
    for name, action in sorted(moves, key=lambda move: _VERB_ORDER[move[1].verb]):
        if play := powers[name].night_move:
            play(state, name, action)
    state.then(_dawn)
    if not _has_only_checks(state):
        state.then(*(as_phase(power.before_dawn, name) for name, power in powers.items() if power.before_dawn))


def _dawn(state: GameState) -> None:
    killed = None if state.is_victim_saved else state.victim
    # Seat order, so that the order of the dead does not tell the kill from the poison.
    dead = [name for name in state.alive if name == killed or name in state.also_dying]
    if not dead:
        state.tell(Event(Kind.QUIET_NIGHT, state.day))
    state.remove(dead, Kind.DEATH)
    if killed:
        state.then(partial(farewell, player=killed, speaks=_is_first_night(state), acts=killed not in state.also_dying))
    check_winner(state)
