"""Which seats of which games are exported."""

from dataclasses import dataclass
from typing import Any

from mafia_workflow.rules import Role, Side
from mafia_workflow.workflow.episode import Stop
from mafia_workflow.workflow.traces.trace import Trace


@dataclass(frozen=True)
class Selection:
    """None is any."""

    side: Side | None = None
    role: Role | None = None
    player: str | None = None
    phase: str | None = None
    seeds: range | None = None
    won: bool = False
    legal: bool = False

    def takes(self, trace: Trace, seat: dict[str, Any]) -> bool:
        side = Role(seat["role"]).side
        return (
            trace["stop"] == Stop.FINISHED
            and self.side in (None, side)
            and self.role in (None, seat["role"])
            and self.player in (None, seat["player"])
            and self.phase in (None, trace["context"].get("phase"))
            and (self.seeds is None or trace["seed"] in self.seeds)
            and (not self.won or trace["outcome"] == side)
        )
