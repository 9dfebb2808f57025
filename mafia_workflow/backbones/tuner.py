"""The workflow function for people who call `agentscope.tuner.tune` themselves."""

import asyncio
import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import openai

from mafia_workflow.config import Config, load_config
from mafia_workflow.engines.chat import Completion, Query, TooLong
from mafia_workflow.engines.endpoint.replies import ServerFailed, completion_of, is_too_long
from mafia_workflow.errors import BadInput, Outage
from mafia_workflow.training.dataset import Deal, Table
from mafia_workflow.training.players import RunPlayers
from mafia_workflow.user_code import located
from mafia_workflow.workflow.episode import Stop, play_episode
from mafia_workflow.workflow.player_names import PAST, SELF
from mafia_workflow.workflow.rewards.judges import Rubric
from mafia_workflow.workflow.roster import Roster
from mafia_workflow.workflow.traces.tally import Tally
from mafia_workflow.workflow.traces.trace import Trace, stored
from mafia_workflow.workflow.traces.trajectory import Trajectory

_END_OF_TURN = re.compile(r"<\|(?:im_end|endoftext|eot_id|return)\|>|</s>|<end_of_turn>")


class _TunerModel:
    """The tuner's chat model as one of ours. Calls go through its client, which records them for training."""

    def __init__(self, model: Any) -> None:
        self._model = model

    async def complete(self, query: Query) -> Completion:
        # Tinker gives every request the same seed unless it brings its own.
        options = self._model.generate_kwargs | {"seed": query.seed % 2**31}
        try:
            response = await self._model.client.chat.completions.create(
                model=self._model.model_name, messages=[dict(message) for message in query.messages], **options
            )
        except openai.APIError as error:
            raise TooLong if is_too_long(str(error.body)) else Outage(error.message) from None
        try:
            completion = completion_of(response.model_dump(warnings=False))
        except ServerFailed as failure:
            raise Outage(f"The model answered with {failure}.") from None
        # Tinker leaves the end-of-turn token in the text, and some of its servers write on past it.
        text, *after = _END_OF_TURN.split(completion.text, maxsplit=1)
        return replace(completion, text=text, cut_off=completion.cut_off and not after)


@dataclass(frozen=True)
class BoundWorkflow:
    """`tune` passes a workflow nothing but the dataset's row, so the settings travel inside it."""

    config: Config

    async def __call__(
        self, task: Mapping[str, Any], model: Any, auxiliary_models: Mapping[str, Any] | None = None
    ) -> Any:
        from agentscope.tuner import WorkflowOutput

        players, roster = RunPlayers.of(self.config), Roster(self.config.local, self.config.hosted)
        roster.models.provide(players.policy, _TunerModel(model))
        if players.auxiliary.kind == "local":
            if len(auxiliary_models or {}) != 1:
                raise BadInput(
                    "Give `tune` one auxiliary model for the other side, or name a control or an endpoint, as in "
                    "bind_workflow(overrides=['auxiliary_model.path=random'])."
                )
            roster.models.provide(players.auxiliary, _TunerModel(*(auxiliary_models or {}).values()))
        # `tune` does not say which step or rollout this is, so the sampling cannot be keyed by them.
        (match,) = players.group(Deal(int(task["seed"]), Table.usual(self.config)), step=0, number=0, size=1)
        match = replace(match, key=(secrets.randbits(52),))
        try:
            roster.models.prepare(match.lineup.specs)
            episode = await play_episode(match, roster.seat)
        finally:
            await roster.models.close()
        if episode.stop is Stop.VOID:
            raise Outage(episode.outage)
        trajectory = Trajectory.of(episode)
        ((score,),) = await asyncio.to_thread(
            Rubric(self.config.reward.judges, timeout_seconds=self.config.reward.timeout_seconds).score_groups,
            [[trajectory]],
        )
        if score.credits:
            raise BadInput("reward.judges: `tune` takes one reward a game, and none for a seat or a turn.")
        (reward,) = score.rewards.values()
        trace = stored(trajectory) | score.to_json()
        return WorkflowOutput(reward=reward, response=trace, metrics=_game_metrics(trace))


def _game_metrics(trace: Trace) -> dict[str, float]:
    """The same keys for every game, and only floats, as Trinity requires."""
    counts = asdict(Tally().add([trace]))
    return {name: float(count) for name, count in counts.items() if name not in ("games", "voided")}


def bind_workflow(config: str | Path | None = None, overrides: Sequence[str] = ()) -> BoundWorkflow:
    """A workflow function that plays by these settings. The model and algorithm are `tune`'s own to set."""
    settings = load_config(config, overrides)
    if settings.workflow_args.answer != "text":
        raise BadInput("workflow_args.answer: `tune` knows no legal-answer mask. Use `text`.")
    if settings.dataset.rules_by_row:
        raise BadInput("dataset.rules_by_row: `tune` plays one table. Use `mafia train`.")
    if len(settings.trainable_sides) > 1:
        raise BadInput("workflow_args.trainable_target: `tune` takes one reward a game, so it trains one side.")
    players = RunPlayers.of(settings)
    if settings.opponents.curriculum or players.uses(SELF) or players.uses(PAST):
        raise BadInput(
            "opponents: `tune` knows no step and trains on every call, so it takes only a mix of frozen players."
        )
    Rubric(judges := {located(name): weight for name, weight in settings.reward.judges.items()})
    return BoundWorkflow(settings.model_copy(update={"reward": settings.reward.model_copy(update={"judges": judges})}))


async def run_mafia_workflow(
    task: Mapping[str, Any], model: Any, auxiliary_models: Mapping[str, Any] | None = None
) -> Any:
    """One game of mafia6 on `task["seed"]`, with Town on `model` and Mafia on the one auxiliary model."""
    return await BoundWorkflow(Config())(task, model, auxiliary_models)
