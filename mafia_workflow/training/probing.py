"""A run's probes. They are played on its backbone, once before the first step and once after the last."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from mafia_workflow.evaluation.probes.of_player import name_of_step_zero, opponents_met
from mafia_workflow.evaluation.probes.results import Results
from mafia_workflow.evaluation.probes.seating import Probe, Subject
from mafia_workflow.rules import Side
from mafia_workflow.training.plan import Plan
from mafia_workflow.workflow.episode import Match
from mafia_workflow.workflow.traces.trace import Trace


def probe_policy(plan: Plan, step: int, play: Callable[[Sequence[Match]], list[Trace]]) -> list[Results]:
    """The results of each trained side, with the weights that the backbone holds now."""
    found = []
    for side in plan.config.trainable_sides:
        results = Results(side)
        roles = {role for deal in plan.probe_deals for role in deal.table.trainable if role.side is side}
        for probe, matches in probe_matches(plan, step, side):
            results.add(probe, play(matches), roles)
        found.append(results)
    return found


def probe_matches(plan: Plan, step: int, side: Side) -> list[tuple[Probe, list[Match]]]:
    """Each probe, with its games. Under `dataset.rules_by_row`, a probe may suit only some of the tables."""
    matchmaker = plan.matchmaker
    meets_step_zero = plan.config.auxiliary_model.path is None and not matchmaker.roles
    met = opponents_met(plan.config)
    probes: dict[str, Probe] = {}
    matches: dict[str, list[Match]] = defaultdict(list)
    for deal in plan.probe_deals:
        held_out = replace(matchmaker.held_out_match(deal, step, side), beliefs=None)
        subject = Subject(
            player=matchmaker.held_out_policy,
            side=side,
            roles=held_out.trainable,
            usual=held_out.players,
            usual_opponent=name_of_step_zero(plan.config) if meets_step_zero else "its held-out opponent",
            met=met,
        )
        for probe in subject.probes(deal.table.rules):
            probes[probe.name] = probe
            matches[probe.name].append(replace(held_out, players=probe.players))
    return [(probe, matches[name]) for name, probe in probes.items()]
