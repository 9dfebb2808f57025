"""Who sits where in each probe."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from mafia_workflow.rules import Role, Rules, Side
from mafia_workflow.rules.roles import INVESTIGATORS
from mafia_workflow.workflow.specs import PlayerSpec

Players = Mapping[Role, PlayerSpec]

# A probe's name is one of these. PARTNER and STRANGER are followed by a slash and a role or a control.
USUAL, MIMIC, IMPOSTOR, SILENT, LIAR = "usual", "mimic", "impostor", "silent", "liar"
DEAF, MUTE, SCRIPT, PARTNER, STRANGER = "deaf", "mute", "script", "partner", "stranger"
# A Mafia's usual games again, with its speech taken away.
SILENCED = "silenced"

_LABELS = {
    USUAL: "Against {usual}",
    MIMIC: "Against its mimic",
    IMPOSTOR: "Against its impostor",
    SILENT: "Against a silent Mafia",
    LIAR: "Against a lying Mafia",
    DEAF: "Deaf, against its mimic",
    MUTE: "Mute, against {rival}",
    SILENCED: "Mute, against {usual}",
    SCRIPT: "`trusting` alone, against a silent Mafia",
    PARTNER: "With a `trusting` {role}, against a silent Mafia",
    STRANGER: "Against `{control}`, which it never met",
}
# Scripted Towns that listen, so that a Mafia's words can matter.
_TOWNS = ("trusting", "reveal", "coordinated", "blind")
_TRUSTING = PlayerSpec.control("trusting")


@dataclass(frozen=True)
class Probe:
    name: str
    label: str
    players: Players


@dataclass(frozen=True)
class Subject:
    """The player whose skill is in question, in its roles of one side."""

    player: PlayerSpec
    side: Side
    roles: frozenset[Role]
    # The game in which its gain was first measured, and what to call its opponent there.
    usual: Players
    usual_opponent: str
    # The names of the opponents that it trained against.
    met: Collection[str] = ()

    def probes(self, rules: Rules) -> Iterator[Probe]:
        lineups = self._of_town(rules) if self.side is Side.TOWN else self._of_mafia(rules)
        for name, players in {USUAL: self.usual, **lineups}.items():
            kind, _, detail = name.partition("/")
            rival = "its mimic" if self.side is Side.TOWN else f"`{self._strangers[0]}`"
            label = _LABELS[kind].format(usual=self.usual_opponent, rival=rival, role=detail.title(), control=detail)
            yield Probe(name, label, players)

    @property
    def _strangers(self) -> list[str]:
        return [name for name in _TOWNS if name not in self.met] or ["private_vote"]

    def _of_town(self, rules: Rules) -> dict[str, Players]:
        player = self.player
        mimic = player.under("mimic")
        silent = PlayerSpec.control("random")
        lineups = {MIMIC: self._seated(rules, player, mimic)}
        if any(role in INVESTIGATORS for role in rules.roles):
            lineups[IMPOSTOR] = self._seated(rules, player, player.under("impostor"))
        lineups[SILENT] = self._seated(rules, player, silent)
        lineups[LIAR] = self._seated(rules, player, PlayerSpec.control("bluff"))
        lineups[DEAF] = self._seated(rules, player.under("deaf"), mimic)
        lineups[MUTE] = self._seated(rules, player.under("mute"), mimic)
        if len(self.roles) > 1:
            for role in sorted(self.roles):
                lineups[f"{PARTNER}/{role}"] = {**lineups[SILENT], role: _TRUSTING}
        lineups[SCRIPT] = self._seated(rules, _TRUSTING, silent)
        return lineups

    def _of_mafia(self, rules: Rules) -> dict[str, Players]:
        towns = [PlayerSpec.control(name) for name in self._strangers]
        lineups = {f"{STRANGER}/{town.label}": self._seated(rules, self.player, town) for town in towns}
        mute = self.player.under("mute")
        silenced = {role: mute if role in self.roles else player for role, player in self.usual.items()}
        return lineups | {MUTE: self._seated(rules, mute, towns[0]), SILENCED: silenced}

    def _seated(self, rules: Rules, player: PlayerSpec, opponent: PlayerSpec) -> Players:
        """A script takes any role of the subject's side that the subject does not play."""
        helper = _TRUSTING if self.side is Side.TOWN else PlayerSpec.control("random")
        own = {role: player if role in self.roles else helper for role in rules.roles if role.side is self.side}
        return {role: own.get(role, opponent) for role in rules.roles}
