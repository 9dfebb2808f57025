"""The night: Mafia's talk, the sealed night actions, the Witch, and dawn."""

from functools import partial

from mafia_workflow.rules.actions import PASS, Action, Ask, Request, Verb, aimed
from mafia_workflow.rules.events import Event, Kind
from mafia_workflow.rules.farewell import farewell
from mafia_workflow.rules.roles import INVESTIGATORS, KILLERS, Role
from mafia_workflow.rules.table import Table, check_winner


def night(table: Table) -> None:
    table.tell(Event(Kind.NIGHT, table.day))
    table.then(_act)
    if table.rules.mafia_talk_rounds and len(table.living(*KILLERS)) > 1:
        table.then(partial(_talk, proposals=()))


def _prey(table: Table) -> tuple[str, ...]:
    return tuple([name for name in table.alive if table.roles[name] not in KILLERS])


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
    for name in table.alive:
        role = table.roles[name]
        if role in KILLERS:
            requests[name] = Request(Ask.KILL, aimed(Verb.KILL, _prey(table)))
        elif role in INVESTIGATORS:
            requests[name] = Request(Ask.CHECK, aimed(Verb.CHECK, table.alive, name))
        elif role is Role.DOCTOR:
            requests[name] = Request(Ask.PROTECT, aimed(Verb.PROTECT, table.alive))
    table.ask(requests, _acted)


def _acted(table: Table) -> None:
    victim = None
    if ballots := table.ballots(Verb.KILL):
        victim = table.draw(table.leaders(ballots), "kill")
        table.tell(Event(Kind.KILL, table.day, None, victim, ballots=ballots, audience=table.living(*KILLERS)))
    for name, target in table.ballots(Verb.CHECK):
        role = table.roles[target]
        seen = role if table.roles[name] is Role.SEER else None
        table.tell(Event(Kind.CHECK, table.day, name, target, "", seen, role in KILLERS, audience=(name,)))
    shielded = False
    for name, target in table.ballots(Verb.PROTECT):
        table.tell(Event(Kind.PROTECT, table.day, name, target, audience=(name,)))
        shielded = target == victim
    dying = None if shielded else victim
    if table.potions and (witches := table.living(Role.WITCH)):
        _offer_potions(table, witches[0], victim, dying)
    else:
        _dawn(table, dying, None)


def _offer_potions(table: Table, witch: str, victim: str | None, dying: str | None) -> None:
    options = [PASS]
    if Verb.HEAL in table.potions and victim:
        table.tell(Event(Kind.VICTIM, table.day, None, victim, audience=(witch,)))
        if victim != witch or table.rules.self_heal:
            options.append(Action(Verb.HEAL, victim))
    if Verb.POISON in table.potions:
        options += aimed(Verb.POISON, table.alive, witch)
    table.ask({witch: Request(Ask.POTION, tuple(options))}, partial(_use_potion, dying=dying))


def _use_potion(table: Table, dying: str | None) -> None:
    ((witch, action),) = table.answers.items()
    if action is None or action.verb is Verb.PASS:
        _dawn(table, dying, None)
        return
    table.potions = tuple(potion for potion in table.potions if potion is not action.verb)
    heals = action.verb is Verb.HEAL
    table.tell(Event(Kind.HEAL if heals else Kind.POISON, table.day, witch, action.target, audience=(witch,)))
    _dawn(table, None if heals else dying, None if heals else action.target)


def _dawn(table: Table, killed: str | None, poisoned: str | None) -> None:
    # Seat order, so that the order of the dead does not tell the kill from the poison.
    dead = [name for name in table.alive if name in (killed, poisoned)]
    if not dead:
        table.tell(Event(Kind.QUIET_NIGHT, table.day))
    table.remove(dead, Kind.DEATH)
    if killed:
        first_night = table.day == (1 if table.rules.first_phase == "night" else 2)
        table.then(partial(farewell, player=killed, speaks=first_night, shoots=killed != poisoned))
    check_winner(table)
