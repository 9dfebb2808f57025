"""Calling judges on many games, and what follows when one of them fails."""

import asyncio
import inspect
import logging
import time
from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from mafia_workflow.engines import idle_loop
from mafia_workflow.errors import RunFailed
from mafia_workflow.time_limit import NOTICE_SECONDS, NoAnswer, time_limit
from mafia_workflow.user_code import described

log = logging.getLogger(__name__)

K = TypeVar("K", bound=Hashable)

# Before each further try. A judge that calls a model meets passing faults.
WAITS_SECONDS = (0.5, 2.0, 8.0)


class Question(NamedTuple):
    """One judge on one game. `ask` gives the judge a trace of its own each time."""

    judge: str
    ask: Callable[[], Any]


class _Failure(NamedTuple):
    error: BaseException


def answers_to(questions: Mapping[K, Question], timeout_seconds: float) -> dict[K, Any]:
    """Without those that failed at every try. If most of one judge's did, the run stops."""
    answers = _tried_once(questions, timeout_seconds)
    for seconds in WAITS_SECONDS:
        failures = {key: answer for key, answer in answers.items() if isinstance(answer, _Failure)}
        if failed := {key: questions[key] for key in failures if not isinstance(failures[key].error, NoAnswer)}:
            time.sleep(seconds)
            answers |= _tried_once(failed, timeout_seconds)
    for judge in dict.fromkeys(question.judge for question in questions.values()):
        own = [answers[key] for key, question in questions.items() if question.judge == judge]
        if errors := [answer.error for answer in own if isinstance(answer, _Failure)]:
            facts = f"The judge {judge} keeps failing on {len(errors)} of {len(own)} games, with {described(errors[0])}"
            if 2 * len(errors) > len(own):
                raise RunFailed(facts) from errors[0]
            log.warning("%s. Those games are left out.", facts)
    return {key: answer for key, answer in answers.items() if not isinstance(answer, _Failure)}


def _tried_once(questions: Mapping[K, Question], seconds: float) -> dict[K, Any]:
    """Plain judges are called on this thread. Async ones then work on all the games at once."""
    answers = {key: _called(question, seconds) for key, question in questions.items()}
    waiting = {key: answer for key, answer in answers.items() if inspect.isawaitable(answer)}
    if waiting:
        names = [questions[key].judge for key in waiting]
        # On a loop that lasts, because a judge's client keeps connections that belong to the loop.
        results = idle_loop.run_in_background(_all_awaited(list(waiting.values()), names, seconds), "judges")
        answers.update(zip(waiting, results, strict=True))
    for key, answer in answers.items():
        if isinstance(answer, _Failure) and isinstance(answer.error, SystemExit):
            raise RunFailed(f"The judge {questions[key].judge} raised {described(answer.error)}") from answer.error
    return answers


def _called(question: Question, seconds: float) -> Any:
    try:
        with time_limit(f"the judge {question.judge}", seconds):
            return question.ask()
    except NoAnswer as error:
        # Every other game would wait as long, one after another.
        raise RunFailed(f"The judge {question.judge} gave {error}") from None
    except (Exception, SystemExit) as error:
        return _Failure(error)


async def _all_awaited(answers: Sequence[Awaitable[Any]], judges: Sequence[str], seconds: float) -> list[Any]:
    """They are given up once none has come for this long. A judge may make its games wait their turn."""
    tasks = [asyncio.ensure_future(_awaited(answer)) for answer in answers]
    waiting, silent_for = set(tasks), 0.0
    while waiting and silent_for < seconds:
        pause = min(NOTICE_SECONDS, seconds - silent_for)
        done, waiting = await asyncio.wait(waiting, timeout=pause, return_when=asyncio.FIRST_COMPLETED)
        silent_for = 0.0 if done else silent_for + pause
        if not done:
            late = dict.fromkeys(judge for judge, task in zip(judges, tasks, strict=True) if task in waiting)
            log.warning("Waiting for the judge %s.", " and ".join(late))
    for task in waiting:
        task.cancel()
    return [_Failure(NoAnswer(seconds)) if task in waiting else task.result() for task in tasks]


async def _awaited(answer: Awaitable[Any]) -> Any:
    try:
        return await answer
    except (Exception, SystemExit) as error:
        return _Failure(error)
