"""Waiting for Trinity's actors. A failure, a time-out and a silent Tinker service each end in a message."""

import asyncio
from collections.abc import Awaitable, Sequence
from pathlib import Path
from typing import Any

import ray

from mafia_workflow.backbones.trinity.settings.preflight import tinker_answers
from mafia_workflow.errors import RunFailed

_LOOK_SECONDS = 5


def wait(trinity_config: Any, task: str, *calls: Awaitable[Any]) -> list[Any]:
    """The calls' results. `task` completes the words "Trinity could not"."""
    limit = trinity_config.synchronizer.sync_timeout
    logs = f"Its logs are in {trinity_config.log.save_dir}, and vLLM's and verl's are among Ray's."
    try:
        return asyncio.run(_watched(calls, trinity_config.model.tinker, limit))
    except ray.exceptions.RayError as error:
        traceback = Path(trinity_config.log.save_dir, "error.log")
        traceback.write_text(str(error))
        cause = str(error).strip().splitlines()[-1]
        raise RunFailed(f"Trinity could not {task}: {cause}\nThe traceback is in {traceback}. {logs}") from None
    except TimeoutError:
        raise RunFailed(f"Trinity could not {task} within cluster.update_timeout_seconds ({limit:g}). {logs}") from None


async def _watched(calls: Sequence[Awaitable[Any]], tinker: Any, limit: float) -> list[Any]:
    work = asyncio.gather(*calls)
    try:
        async with asyncio.timeout(limit):
            silences = 0
            while not work.done():
                await asyncio.wait([work], timeout=_LOOK_SECONDS)
                if tinker.enable and not work.done():
                    silences = 0 if tinker_answers(tinker.base_url) else silences + 1
                # A busy server may be slow, so only a second silence counts.
                if silences == 2:
                    raise RunFailed(f"The Tinker service at {tinker.base_url} has stopped answering.")
        return work.result()
    finally:
        work.cancel()
        await asyncio.gather(work, return_exceptions=True)
