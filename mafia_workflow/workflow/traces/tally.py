"""Counts over many games."""

from collections.abc import Iterable
from dataclasses import dataclass

from mafia_workflow.rules import Outcome, Ruling
from mafia_workflow.workflow.episode import Stop
from mafia_workflow.workflow.traces.trace import Trace


@dataclass
class Tally:
    games: int = 0
    town_wins: int = 0
    mafia_wins: int = 0
    draws: int = 0
    voided: int = 0
    ended_by_error: int = 0
    # Turns. A turn that was warned and tried again counts once.
    decisions: int = 0
    model_calls: int = 0
    illegal_moves: int = 0
    forfeits: int = 0
    prompt_tokens: int = 0
    reply_tokens: int = 0

    def add(self, traces: Iterable[Trace]) -> "Tally":
        for trace in traces:
            outcome = trace["outcome"] if trace["stop"] == Stop.FINISHED else None
            self.games += 1
            self.town_wins += outcome == Outcome.TOWN
            self.mafia_wins += outcome == Outcome.MAFIA
            self.draws += outcome == Outcome.DRAW
            self.voided += trace["stop"] == Stop.VOID
            self.ended_by_error += trace["stop"] == Stop.POLICY_ERROR
            rulings = [decision["ruling"] for decision in trace["decisions"]]
            calls = [decision["call"] for decision in trace["decisions"] if decision["call"]]
            self.decisions += len(rulings) - rulings.count(Ruling.WARNED)
            self.illegal_moves += len(rulings) - rulings.count(Ruling.ACCEPTED)
            self.forfeits += rulings.count(Ruling.FORFEITED)
            self.model_calls += len(calls)
            self.prompt_tokens += sum(call["prompt_tokens"] for call in calls)
            self.reply_tokens += sum(call["reply_tokens"] for call in calls)
        return self
