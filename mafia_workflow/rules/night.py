"""The night: Mafia's talk, the sealed night actions, and dawn. Special roles take part through `powers/`."""

from functools import partial

from mafia_workflow.rules.actions import PASS, Action, Ask, Request, Verb, aimed
from mafia_workflow.rules.events import Event, Kind
from mafia_workflow.rules.farewell import farewell
from mafia_workflow.rules.powers import Power, as_phase, power_of
from mafia_workflow.rules.roles import KILLERS, Role
from mafia_workflow.rules.table import Table, check_winner

_VERB_ORDER = {verb: place for place, verb in enumerate(Verb)}


def night(table: Table) -> None:
    table.tell(Event(Kind.NIGHT, table.day))
    table.victim, table.is_victim_saved, table.also_dying = None, False, ()
    if table.rules.fixed_night:
        _play_fixed_night(table)
        return
    for name, power in _powers(table).items():
        if power.at_nightfall:
            power.at_nightfall(table, name)
    table.then(_act)
    if table.rules.mafia_talk_rounds and len(table.living(*KILLERS)) > 1 and not _has_only_checks(table):
        table.then(partial(_talk, proposals=()))


def _play_fixed_night(table: Table) -> None:
    """Nobody has a turn. Each check finds a Mafia, and a Villager dies."""
    for name, power in _powers(table).items():
        if power.checks and power.night_move:
            power.night_move(table, name, Action(Verb.CHECK, table.draw(table.living(*KILLERS), "check", name)))
    villagers = table.living(Role.VILLAGER)
    if villagers and not _has_only_checks(table):
        table.victim = table.draw(villagers, "kill")
    table.then(_dawn)


def _powers(table: Table) -> dict[str, Power]:
    return {name: power_of(table.roles[name]) for name in table.alive}


def _is_first_night(table: Table) -> bool:
    return table.day == (1 if table.rules.first_phase == "night" else 2)


def _has_only_checks(table: Table) -> bool:
    return not table.rules.first_night_kill and _is_first_night(table)


def _prey(table: Table) -> tuple[str, ...]:
    return tuple([name for name in table.alive if table.rules.kill_partner or table.roles[name] not in KILLERS])


def _talk(table: Table, proposals: tuple[str | None, ...]) -> None:
    """Mafia speak in seat order. A round in which all propose the same victim ends the talk."""
    pack = table.living(*KILLERS)
    rounds, place = divmod(len(proposals), len(pack))
    if rounds and place == 0:
        agreed = proposals[-1] is not None and len(set(proposals[-len(pack) :])) == 1
        if agreed or rounds == table.rules.mafia_talk_rounds:
            return
    options = (Action(Verb.TALK), *aimed(Verb.TALK, _prey(table)))
    table.ask({pack[place]: Request(Ask.TALK, options)}, partial(_talked, proposals=proposals))


def _talked(table: Table, proposals: tuple[str | None, ...]) -> None:
    ((player, action),) = table.answers.items()
    action = action or Action(Verb.TALK)
    table.tell(Event(Kind.TALK, table.day, player, action.target, action.text, audience=table.living(*KILLERS)))
    _talk(table, (*proposals, action.target))


def _act(table: Table) -> None:
    requests = {}
    has_only_checks = _has_only_checks(table)
    for name, power in _powers(table).items():
        if has_only_checks and not power.checks:
            continue
        if table.roles[name] in KILLERS:
            requests[name] = Request(Ask.KILL, aimed(Verb.KILL, _prey(table)))
        elif power.night_turn:
            requests[name] = power.night_turn(table, name)
    if table.rules.night_pass:
        requests = {name: request._replace(options=(*request.options, PASS)) for name, request in requests.items()}
    table.ask(requests, _acted)


def _acted(table: Table) -> None:
    if ballots := table.ballots(Verb.KILL):
        table.victim = table.draw(table.leaders(ballots), "kill")
        table.tell(Event(Kind.KILL, table.day, None, table.victim, ballots=ballots, audience=table.living(*KILLERS)))
    powers = _powers(table)
    moves = [(name, action) for name, action in table.answers.items() if action and action != PASS]
    for name, action in sorted(moves, key=lambda move: _VERB_ORDER[move[1].verb]):
        if play := powers[name].night_move:
            play(table, name, action)
    table.then(_dawn)
    if not _has_only_checks(table):
        table.then(*(as_phase(power.before_dawn, name) for name, power in powers.items() if power.before_dawn))


def _dawn(table: Table) -> None:
    killed = None if table.is_victim_saved else table.victim
    # Seat order, so that the order of the dead does not tell the kill from the poison.
    dead = [name for name in table.alive if name == killed or name in table.also_dying]
    if not dead:
        table.tell(Event(Kind.QUIET_NIGHT, table.day))
    table.remove(dead, Kind.DEATH)
    if killed:
        table.then(partial(farewell, player=killed, speaks=_is_first_night(table), acts=killed not in table.also_dying))
    check_winner(table)
