"""Calling judges on many games, and what follows when one of them fails."""

import inspect
import logging
import time
from collections.abc import Awaitable, Callable, Hashable, Mapping
from typing import Any, NamedTuple, TypeVar

from mafia_workflow.engines import idle_loop
from mafia_workflow.errors import RunFailed
from mafia_workflow.user_code import described
from mafia_workflow.workflow.episode import together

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


def answers_to(questions: Mapping[K, Question]) -> dict[K, Any]:
    """Without those that failed at every try. If most of one judge's did, the run stops."""
    answers = _tried_once(questions)
    for seconds in WAITS_SECONDS:
        if failed := {key: questions[key] for key, answer in answers.items() if isinstance(answer, _Failure)}:
            time.sleep(seconds)
            answers |= _tried_once(failed)
    for judge in dict.fromkeys(question.judge for question in questions.values()):
        own = [answers[key] for key, question in questions.items() if question.judge == judge]
        if errors := [answer.error for answer in own if isinstance(answer, _Failure)]:
            facts = f"The judge {judge} keeps failing on {len(errors)} of {len(own)} games, with {described(errors[0])}"
            if 2 * len(errors) > len(own):
                raise RunFailed(facts) from errors[0]
            log.warning("%s. Those games are left out.", facts)
    return {key: answer for key, answer in answers.items() if not isinstance(answer, _Failure)}


def _tried_once(questions: Mapping[K, Question]) -> dict[K, Any]:
    """Plain judges are called on this thread. Async ones then work on all the games at once."""
    answers = {key: _called(question.ask) for key, question in questions.items()}
    waiting = {key: answer for key, answer in answers.items() if inspect.isawaitable(answer)}
    if waiting:
        # On a loop that lasts, because a judge's client keeps connections that belong to the loop.
        results = idle_loop.run_in_background(together(map(_awaited, waiting.values())), "judges")
        answers.update(zip(waiting, results, strict=True))
    for key, answer in answers.items():
        if isinstance(answer, _Failure) and isinstance(answer.error, SystemExit):
            raise RunFailed(f"The judge {questions[key].judge} raised {described(answer.error)}") from answer.error
    return answers


def _called(ask: Callable[[], Any]) -> Any:
    try:
        return ask()
    except (Exception, SystemExit) as error:
        return _Failure(error)


async def _awaited(answer: Awaitable[Any]) -> Any:
    try:
        return await answer
    except (Exception, SystemExit) as error:
        return _Failure(error)
