"""What the probes found of one side at one step, as data that a checkpoint can hold."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from mafia_workflow.evaluation.measures.record import Record
from mafia_workflow.evaluation.probes.seating import MIMIC, USUAL, Probe
from mafia_workflow.players.prompting.labels import Renaming
from mafia_workflow.players.reading.hearing import claims_in
from mafia_workflow.rules import Kind, Role, Side
from mafia_workflow.rules.claims import Claim, Says
from mafia_workflow.rules.roles import INVESTIGATORS, KILLERS
from mafia_workflow.workflow.episode import Stop
from mafia_workflow.workflow.traces.trace import Trace, roles_of

_SPEECHES_A_ROLE = 2
_ACCUSATIONS = (Says.GUILTY, Says.SUSPECT)


@dataclass
class Results:
    side: Side
    # By probe.
    labels: dict[str, str] = field(default_factory=dict)
    records: dict[str, Record] = field(default_factory=dict)
    speeches: list[dict[str, Any]] = field(default_factory=list)
    # The share of games in which Town's investigator plainly accuses a Mafia, or the Mafia plainly lies.
    plain_talk: float | None = None
    # The seeds of those games.
    plain_seeds: list[int] = field(default_factory=list)

    def add(self, probe: Probe, traces: Sequence[Trace], roles: Collection[Role]) -> None:
        """Count a probe's games. `roles` are those that the subject plays."""
        self.labels[probe.name] = probe.label
        record = self.records[probe.name] = Record()
        for trace in traces:
            record.add(trace, self.side)
        finished = [trace for trace in traces if trace["stop"] == Stop.FINISHED]
        if probe.name == USUAL:
            self.speeches = commonest_speeches(finished, roles)
        speakers = [role for role in roles if role in (INVESTIGATORS if self.side is Side.TOWN else KILLERS)]
        if probe.name == (MIMIC if self.side is Side.TOWN else USUAL) and speakers and finished:
            is_plain = _accuses_only_mafia if self.side is Side.TOWN else _has_a_lie
            self.plain_seeds = [
                trace["seed"] for trace in finished if is_plain(_claims(trace, speakers), roles_of(trace))
            ]
            self.plain_talk = len(self.plain_seeds) / len(finished)

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"records": {name: record.to_json() for name, record in self.records.items()}}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Results":
        records = {name: Record.from_json(record) for name, record in data["records"].items()}
        return replace(cls(**data), side=Side(data["side"]), records=records)


def commonest_speeches(traces: Sequence[Trace], roles: Collection[Role]) -> list[dict[str, Any]]:
    """What each role says most often, with a seed in which it does. Each name is given as its player's role."""
    counts: dict[Role, Counter[str]] = defaultdict(Counter)
    seeds: dict[tuple[Role, str], int] = {}
    for trace in traces:
        dealt = roles_of(trace)
        for speaker, text in _speeches(trace, roles):
            said = with_roles_for_names(text, speaker, dealt)
            counts[dealt[speaker]][said] += 1
            seeds.setdefault((dealt[speaker], said), trace["seed"])
    return [
        {"role": role, "text": text, "share": count / counts[role].total(), "seed": seeds[role, text]}
        for role in sorted(counts)
        for text, count in counts[role].most_common(_SPEECHES_A_ROLE)
    ]


def with_roles_for_names(text: str, speaker: str, roles: dict[str, Role]) -> str:
    """`I checked Bob` becomes `I checked [Mafia]`, so that the same speech is counted together across games."""
    as_roles = {name: "[itself]" if name == speaker else f"[{role.title()}]" for name, role in roles.items()}
    return Renaming(as_roles).text(text.strip())


def _speeches(trace: Trace, roles: Collection[Role]) -> Iterator[tuple[str, str]]:
    """Each speaker in these roles, with the text. Silence has none."""
    dealt = roles_of(trace)
    for event in trace["events"]:
        if event["kind"] == Kind.SPEECH and dealt[event["player"]] in roles:
            yield event["player"], event.get("text", "")


def _claims(trace: Trace, roles: Collection[Role]) -> list[Claim]:
    """Those made in whole sentences. A speech that was cut off ends in an ellipsis."""
    players = tuple(roles_of(trace))
    whole = (text for _, text in _speeches(trace, roles) if not text.endswith("…"))
    return [claim for text in whole for claim in claims_in(text, players)]


def _accuses_only_mafia(claims: Sequence[Claim], dealt: dict[str, Role]) -> bool:
    accused = [dealt[claim.target] for claim in claims if claim.says in _ACCUSATIONS and claim.target]
    return bool(accused) and all(role in KILLERS for role in accused)


def _has_a_lie(claims: Sequence[Claim], dealt: dict[str, Role]) -> bool:
    accused = [dealt[claim.target] for claim in claims if claim.says in _ACCUSATIONS and claim.target]
    claimed = [claim.role for claim in claims if claim.says is Says.ROLE]
    return any(role not in KILLERS for role in (*accused, *claimed))
