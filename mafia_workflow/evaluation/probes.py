"""The probes: lineups that tell skill at the game from a trick. To add one, add a line to `_of_town` or `_of_mafia`.

A side's *panel* is its probes against opponents. Its strength is its lowest win rate there.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace

from mafia_workflow.rules import Role, Rules, Side
from mafia_workflow.rules.roles import INVESTIGATORS
from mafia_workflow.workflow.lineup import Lineup, Purpose
from mafia_workflow.workflow.specs import PlayerSpec

# The names that the verdict looks for. PARTNER and STRANGER are followed by a slash and a role or a control.
USUAL, MIMIC, SILENT, LIAR, DEAF, MUTE = "usual", "mimic", "silent", "liar", "deaf", "mute"
SCRIPT, PARTNER, STRANGER = "script", "partner", "stranger"
NEVER_MET = ", which it never met"
# These Mafias name a player and do not accuse them.
NAMERS = ("framer_trusts", "framer_clears")
# The Town that a Mafia's lies are measured against.
LISTENER = "trusting"
# The scripts that play the panel too, for comparison. Theirs were the best worst cases at four presets.
_BEST_SCRIPTS = {Side.TOWN: ("skeptic", "trusting"), Side.MAFIA: ("assassin", "framer", "framer_suspects")}
_TRUSTING = PlayerSpec.control("trusting")
_RANDOM = PlayerSpec.control("random")


def _of_town(seat: "_Seating") -> Iterator[Lineup]:
    player = seat.player
    mimic = player.under("mimic")
    yield seat.against(mimic, MIMIC, "its mimic", "itself as the Mafia, talking as a Villager")
    if any(role in INVESTIGATORS for role in seat.rules.roles):
        yield seat.against(player.under("impostor"), "impostor", "its impostor", "itself, posing as the Detective")
    yield seat.against(_RANDOM, SILENT, "a silent Mafia", "`random`, which says nothing")
    yield seat.against(PlayerSpec.control("bluff"), LIAR, "a lying Mafia", "`bluff`, which reports anyone as Mafia")
    yield seat.against_script("assassin", "kills whoever reports a check")
    yield seat.against_script("counterclaim", "answers a report with a false one")
    yield seat.against_script("framer", "reports the likely Detective as Mafia")
    yield seat.against_script("framer_suspects", "suspects the likely Detective")
    yield seat.against_script("framer_trusts", "trusts the likely Detective")
    yield seat.against_script("framer_clears", "reports the likely Detective as innocent")

    for role in sorted(seat.roles) if len(seat.roles) > 1 else ():
        yield seat.beside(_TRUSTING, role, f"{PARTNER}/{role}", "a script that uses plain words")
        if role in INVESTIGATORS and seat.rules.speech == "free":
            yield seat.beside(_TRUSTING.under("unseen"), role, f"{PARTNER}/{role}/unseen", "the same, in new wordings")
    alone = seat.lineup(_TRUSTING, _RANDOM, Purpose.PARTNER, SCRIPT)
    yield replace(alone, label="`trusting` alone", about="in all of Town's roles, for comparison")

    yield seat.ablation("deaf", mimic, "its mimic", "it hears no speech")
    yield seat.ablation("mute", mimic, "its mimic", "nobody hears it")


def _of_mafia(seat: "_Seating") -> Iterator[Lineup]:
    yield seat.against_script("trusting", "follows a report or an accusation", STRANGER)
    yield seat.against_script("reveal", "follows the day's last report", STRANGER)
    yield seat.against_script("coordinated", "believes every report, and votes as a bloc", STRANGER)
    yield seat.against_script("blind", "notices only who speaks, and who is named", STRANGER)
    yield seat.against_script("skeptic", "believes a report until it is contradicted", STRANGER)

    yield seat.ablation("mute", PlayerSpec.control(LISTENER), f"`{LISTENER}`", "nobody hears it")


def probes(usual: Lineup, rules: Rules, opponent: str, met: Collection[str] | None) -> list[Lineup]:
    """The probes of the player in `usual`'s measured roles. That lineup is the first, against this `opponent`.

    `met` names the scripts that the player trained with, or is None if they are not known.
    """
    first = replace(usual, purpose=Purpose.OPPONENT, name=USUAL, label=f"Against {opponent}")
    player = usual.players[min(usual.trainable)]
    return [first, *_Seating(rules, player, usual.trainable, met).probes()]


def scripts_on_the_panel(usual: Lineup, rules: Rules) -> list[Lineup]:
    """The panel again, with each of the best scripts in the player's roles. A name is `SCRIPT/PROBE`."""
    return [
        replace(probe, purpose=Purpose.SCRIPT, name=f"{script}/{probe.name}")
        for script in _BEST_SCRIPTS[usual.side]
        for probe in _Seating(rules, PlayerSpec.control(script), usual.trainable, None).probes()
        if probe.purpose is Purpose.OPPONENT
    ]


def in_a_sentence(label: str) -> str:
    return label[0].lower() + label[1:].removesuffix(NEVER_MET)


class _Seating:
    """Makes the lineups for a player in some roles of one side."""

    def __init__(self, rules: Rules, player: PlayerSpec, roles: frozenset[Role], met: Collection[str] | None) -> None:
        self.rules = rules
        self.player = player
        self.roles = roles
        self._side = min(roles).side
        self._met = met

    def probes(self) -> Iterator[Lineup]:
        return _of_town(self) if self._side is Side.TOWN else _of_mafia(self)

    def against(self, opponent: PlayerSpec, name: str, called: str, about: str) -> Lineup:
        is_new = self._met is not None and opponent.kind == "control" and opponent.model not in self._met
        label = f"Against {called}{NEVER_MET if is_new else ''}"
        return replace(self.lineup(self.player, opponent, Purpose.OPPONENT, name), label=label, about=about)

    def against_script(self, control: str, about: str, prefix: str = "") -> Lineup:
        name = f"{prefix}/{control}" if prefix else control
        return self.against(PlayerSpec.control(control), name, f"`{control}`", about)

    def beside(self, partner: PlayerSpec, role: Role, name: str, about: str) -> Lineup:
        """Against a silent Mafia."""
        players = {**self.lineup(self.player, _RANDOM, Purpose.PARTNER, name).players, role: partner}
        label = f"With `{partner.label}` as {role.title()}"
        return Lineup(players, self.roles - {role}, Purpose.PARTNER, name, label, about)

    def ablation(self, wrapper: str, opponent: PlayerSpec, called: str, about: str) -> Lineup:
        lineup = self.lineup(self.player.under(wrapper), opponent, Purpose.ABLATION, wrapper)
        return replace(lineup, label=f"{wrapper.title()}, against {called}", about=about)

    def lineup(self, player: PlayerSpec, opponent: PlayerSpec, purpose: Purpose, name: str) -> Lineup:
        """A script takes any role of this side that the player does not."""
        by_side = {self._side: _TRUSTING if self._side is Side.TOWN else _RANDOM, self._side.other: opponent}
        lineup = Lineup.of(self.rules, by_side, dict.fromkeys(self.roles, player), self.roles)
        return replace(lineup, purpose=purpose, name=name)
