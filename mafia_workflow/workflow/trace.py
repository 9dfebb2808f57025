"""The path by which a release taught `replay_trace`. Programs that import it from here keep working."""

from mafia_workflow.workflow.traces.trace import replay_trace

__all__ = ["replay_trace"]
