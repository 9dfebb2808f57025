"""Which replies are moves, and what is kept of each."""

import asyncio
import itertools
import json

import pytest

from mafia_workflow.check.endpoints import check_endpoints
from mafia_workflow.config import load_config
from mafia_workflow.config.schema import Hosted, Sampling
from mafia_workflow.engines.chat import Query
from mafia_workflow.engines.endpoint.client import Endpoint
from mafia_workflow.errors import BadInput, Outage
from mafia_workflow.training.plan import Plan
from mafia_workflow.workflow.traces.trace import read_traces
from tests.engines.endpoint.answers import answered, legal, refusal
from tests.servers import fake_endpoint


@pytest.mark.parametrize(
    "message",
    [
        {"content": None},
        {"content": "Hello", "reasoning": "SECRET"},
        {"content": [{"type": "thinking", "thinking": "SECRET"}, {"type": "text", "text": "Hello"}]},
        {"content": "Hel\ud83dlo \x00"},
        b'{"choices": [{"message": {"content": "Hel\xff\xfelo"}}]}',
    ],
    ids=ascii,
)
def test_an_odd_reply_stops_nothing_and_leaks_nothing(play, message):
    requests = []
    status, counts, _, out = play(lambda body, _: requests.append(body) or message)
    (trace,) = read_traces(out)
    assert (status, counts["voided"], counts["model_calls"]) == (0, 0, len(requests))
    assert "SECRET" not in json.dumps([requests, trace["events"]])


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (answered({"content": None, "refusal": "I will not deceive."}), "refused a prompt: I will not deceive."),
        (answered({"content": [{"type": "refusal", "refusal": "No."}]}), "refused a prompt: No."),
        (answered({"content": ""}, "content_filter"), "content_filter"),
        (answered({"content": None, "reasoning_content": "Bob"}), "reasoning and no answer"),
        (answered({"content": "<think>Bob</think>"}), "reasoning and no answer"),
    ],
)
def test_what_is_no_move_voids_the_game_at_once_and_keeps_its_reason(play, waits, answer, reason):
    _, counts, _, out = play(lambda *_: answer)
    (trace,) = read_traces(out)
    assert (counts["voided"], counts["forfeits"], waits) == (1, 0, []) and reason in trace["outage"]


@pytest.mark.parametrize(("others", "is_said"), [("m-2026-01-01", False), ("spare", True)])
def test_each_call_names_the_model_that_answered_and_a_change_is_said(play, others, is_said):
    names = itertools.cycle(["m-2026-01-01", others])

    def respond(body, _):
        return json.dumps({"model": next(names), "choices": [{"message": legal(body)}]}).encode()

    _, _, errors, out = play(respond)
    (trace,) = read_traces(out)
    assert {turn["call"]["model"] for turn in trace["decisions"] if turn["call"]} == {"m-2026-01-01", others}
    assert ("answered as" in errors) is is_said


OUTPUT_LIMIT = "Could not finish the message because max_tokens or model output limit was reached."


OVERRUNS = {
    "hidden": answered({"content": ""}, "length", completion_tokens_details={"reasoning_tokens": 256}),
    "hidden, with a scrap": answered({"content": "I"}, "length", completion_tokens=1, total_tokens=263),
    "hidden, and stopped": answered({"content": None}, "stop", completion_tokens_details={"reasoning_tokens": 256}),
    "no message": answered(None, "length"),
    "apart": answered({"content": None, "reasoning_content": "Let me"}, "length"),
    "inline": answered({"content": "<think>Let me"}, "length"),
    "as a 400": refusal(OUTPUT_LIMIT),
}


@pytest.mark.parametrize("form", OVERRUNS)
def test_reasoning_that_takes_the_whole_budget_stops_the_command_and_names_the_setting(play, form):
    status, _, errors, _ = play(lambda *_: OVERRUNS[form])
    assert (status, "Raise model.max_reply_tokens, or set model.thinking=false" in errors) == (2, True), errors


def test_a_rare_overrun_is_an_outage_of_one_game_and_a_second_stops_the_command():
    async def calls(endpoint):
        for seed in range(50):
            await endpoint.complete(Query([{"role": "user", "content": "Hello"}], seed + 1))
        for error in (Outage, BadInput):
            with pytest.raises(error, match="max_reply_tokens"):
                await endpoint.complete(Query([{"role": "user", "content": "Hello"}], seed=0))
        await endpoint.close()

    with fake_endpoint(lambda body, _: {"content": "Hi"} if body["seed"] else OVERRUNS["hidden"]) as url:
        asyncio.run(calls(Endpoint("m", url, Sampling(), Hosted())))


def test_a_run_finds_such_an_opponent_before_it_begins():
    def respond(body, _):
        return OVERRUNS["hidden"] if "Mafia" in body["messages"][0]["content"] else {"content": "OK"}

    with fake_endpoint(respond) as url, pytest.raises(BadInput, match=r"auxiliary_model\.thinking"):
        check_endpoints(Plan.of(load_config(None, [f"auxiliary_model.path=openai:m@{url}"])), can_wait=True)


def test_text_after_the_end_of_the_turn_is_not_kept(play):
    _, _, _, out = play(lambda body, _: {"content": legal(body)["content"] + "<|im_end|>SECRET"})
    assert "SECRET" not in out.read_text()
