"""Our one episode function as a native Trinity workflow."""

import traceback
from typing import Any

from trinity.common.experience import Experience
from trinity.common.workflows.workflow import Workflow

from mafia_workflow.config import parse_config
from mafia_workflow.errors import BadInput, Outage, RunFailed
from mafia_workflow.rules import Side
from mafia_workflow.training.samples import Rollout
from mafia_workflow.training.seating import Seating
from mafia_workflow.training.trinity.engine import Engine
from mafia_workflow.training.trinity.experiences import experiences_of
from mafia_workflow.training.trinity.mailbox import current_stage, post
from mafia_workflow.workflow.episode import Match, Stop, play_episode, together
from mafia_workflow.workflow.judges import Rubric
from mafia_workflow.workflow.roster import Roster


class MafiaWorkflow(Workflow):
    is_async = True
    # Only a repeatable workflow is told which rollout of its group it is, and that keys the sampling.
    can_repeat = True

    def __init__(self, *, task: Any, model: Any, auxiliary_models: list[Any] | None = None) -> None:
        # The base class would make an OpenAI client for each auxiliary, and we speak to the engines directly.
        super().__init__(task=task, model=model)
        self._auxiliary = auxiliary_models or []
        self._rollouts = range(1)

    def set_repeat_times(self, repeat_times: int, run_id_base: int) -> None:
        self._rollouts = range(run_id_base, run_id_base + repeat_times)

    async def run_async(self) -> list[Experience]:
        try:
            return await self._play()
        except Outage:
            raise  # Trinity plays the game once more, and then drops it.
        except Exception as error:
            # Trinity would retry this too, and then carry on without the game.
            ours = isinstance(error, BadInput | RunFailed)
            await post(("failure", error if ours else RuntimeError(f"A rollout failed:\n{traceback.format_exc()}")))
            raise

    async def _play(self) -> list[Experience]:
        config = parse_config(self.task.workflow_args["settings"])
        seating, roster = Seating.of(config), Roster(config.local, config.hosted)
        for spec, engine in zip((seating.policy, seating.auxiliary), (self.model, *self._auxiliary), strict=False):
            roster.provide(spec, Engine(engine, spec.sampling, config.cluster.call_timeout_seconds))
        stage = await current_stage() if config.opponents.curriculum else 0
        try:
            episodes = await together(play_episode(self._match(seating, n, stage), roster.seat) for n in self._rollouts)
        finally:
            await roster.close()
        rollouts = [Rollout.of(episode) for episode in episodes]
        for rollout in rollouts:
            if not self.task.is_eval:
                Rubric(config.reward.judges).score(rollout.trace)
            await post(("game", rollout.trace))
        for episode in episodes:
            if episode.stop is Stop.VOID:
                raise Outage(episode.outage)
        return [experience for rollout in rollouts for experience in experiences_of(rollout)]

    def _match(self, seating: Seating, rollout: int, stage: int) -> Match:
        row = self.task.raw_task
        if self.task.is_eval:
            step = int(self.task.batch_id.partition("/")[0])
            return seating.held_out_match(row["seed"], step, Side(row["side"]))
        return seating.training_match(row["seed"], row["step"], row["group"], rollout, stage)
