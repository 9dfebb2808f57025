"""Noticing when a run has stopped learning because its games no longer differ."""

from collections import deque
from statistics import fmean

from mafia_workflow.training.records.metrics import Metrics

_STEPS = 5
_MOSTLY = 0.8
_COLLAPSED_NATS = 0.1


class ExplorationWatch:
    def __init__(self) -> None:
        self._recent: deque[Metrics] = deque(maxlen=_STEPS)
        self._warned = False

    def warning(self, metrics: Metrics) -> str | None:
        """Once, each time that most groups have been dropped for several steps."""
        # The listening loss learns from dropped groups too.
        if metrics["groups"] and "listening_loss" not in metrics:
            self._recent.append(metrics)
        if len(self._recent) < _STEPS:
            return None
        dropped = fmean(step["groups_dropped"] / step["groups"] for step in self._recent)
        if self._warned or dropped < _MOSTLY:
            self._warned &= dropped > _MOSTLY / 2
            return None
        self._warned = True
        entropy = fmean(step["reply_entropy"] or 0.0 for step in self._recent)
        facts = f"in the last {_STEPS} steps, {dropped:.0%} of groups had equal rewards, at {entropy:.2f} nats a reply"
        if entropy < _COLLAPSED_NATS:
            return f"Exploration has collapsed: {facts}. To keep it alive, raise algorithm.entropy_coefficient."
        return f"Little is being learnt: {facts}. Raise algorithm.refill_groups, or change the opponents."
