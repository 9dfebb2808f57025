"""Probing a player outside a run, as `mafia probe` does."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from mafia_workflow.config import Config
from mafia_workflow.evaluation.games import Games
from mafia_workflow.evaluation.lineup import game_settings, side_named, specs
from mafia_workflow.evaluation.probes.results import Results
from mafia_workflow.evaluation.probes.seating import Subject
from mafia_workflow.evaluation.probes.verdict import probes_report
from mafia_workflow.rules import Side
from mafia_workflow.workflow.episode import Match
from mafia_workflow.workflow.specs import PlayerSpec, run_and_step, run_config, without_modifiers
from mafia_workflow.workflow.starting_weights import names_trained_weights


@dataclass(frozen=True)
class Probing:
    config: Config
    # For each side: the baseline, and then the player.
    subjects: Sequence[tuple[Subject, Subject]]

    @classmethod
    def of(
        cls, player: str, baseline: str | None, side: str | None, preset: str | None, overrides: Sequence[str] | None
    ) -> "Probing":
        """A run or an export brings its rules, its trained roles and the names of the opponents that it met."""
        baseline = baseline or _step_zero(player) or "random"
        config = game_settings(preset, overrides, [player, baseline])
        run = run_config(player)
        rules = config.game_rules
        sides = (side_named(side),) if side else run.trainable_sides if run else (Side.TOWN,)
        subjects = []
        for each in sides:
            before, after = (specs([name], config, each)[0] for name in (baseline, player))
            roles = frozenset(role for role in rules.roles if role.side is each)
            roles = (roles & run.trainable_roles if run else roles) or roles
            opponent = before if before.plays(each.other) else PlayerSpec.control("random")
            called = name_of_step_zero(run) if opponent.is_a_model else f"`{opponent.label}`"
            pair = [
                Subject(
                    player=spec,
                    side=each,
                    roles=roles,
                    usual={role: spec if role in roles else opponent for role in rules.roles},
                    usual_opponent=called,
                    met=opponents_met(run) if run else (),
                )
                for spec in (before, after)
            ]
            subjects.append((pair[0], pair[1]))
        return cls(config, subjects)

    @property
    def games_per_seed(self) -> int:
        return sum(len(list(each.probes(self.config.game_rules))) for pair in self.subjects for each in pair)

    def run(self, games: Games, seeds: Sequence[int]) -> dict[str, Any]:
        results = [tuple(self._results(each, games, seeds) for each in pair) for pair in self.subjects]
        baseline, subject = self.subjects[0]
        report = probes_report(subject.player.label, [(before, after) for before, after in results])
        return report | {"baseline": baseline.player.label}

    def _results(self, subject: Subject, games: Games, seeds: Sequence[int]) -> Results:
        results = Results(subject.side)
        match = Match(self.config.game_rules, 0, {})
        for probe in subject.probes(match.rules):
            traces = games.of(replace(match, players=probe.players), seeds)
            results.add(probe, sorted(traces, key=lambda trace: trace["seed"]), subject.roles)
        return results


def opponents_met(run: Config) -> set[str]:
    """The names of the players that a run's settings put on the other side."""
    mixes = (run.opponents.mix, *(stage.mix for stage in run.opponents.curriculum))
    names = [name for mix in mixes for name, weight in mix.items() if weight]
    names += [run.auxiliary_model.path or "", *run.auxiliary_model.roles.values()]
    return {without_modifiers(name).lower() for name in names}


def name_of_step_zero(run: Config | None) -> str:
    return "its starting weights" if run and names_trained_weights(run.model.path) else "the untrained model"


def _step_zero(player: str) -> str | None:
    scheme, _, rest = without_modifiers(player).partition(":")
    return f"run:{run_and_step(rest)[0]}@0" if scheme == "run" else None
