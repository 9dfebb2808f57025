import asyncio
import itertools
import json
import os
import threading
import time
from types import SimpleNamespace

import anyio
import pytest

from mafia_workflow.check.endpoints import check_endpoints
from mafia_workflow.config import load_config
from mafia_workflow.config.keys import key_variable
from mafia_workflow.config.schema import Hosted, Sampling
from mafia_workflow.engines.chat import Query
from mafia_workflow.engines.endpoint import retrying
from mafia_workflow.engines.endpoint.client import Endpoint
from mafia_workflow.engines.endpoint.replies import is_too_long
from mafia_workflow.errors import BadInput, Outage
from mafia_workflow.training.plan import Plan
from mafia_workflow.workflow.traces.trace import read_traces
from tests.servers import fake_endpoint, free_port, process, program
from tests.support import options_in

KEY = "sk-very-secret-key"
SHORT = ["rules.players=4", "rules.first_phase=day", "rules.max_days=1", "rules.discussion_rounds=1"]


def legal(body, _=None):
    return {"content": f"Answer: {options_in(body['messages'])[0]}"}


@pytest.fixture
def play(mafia, tmp_path):
    """Plays an endpoint on both sides. Returns the status, the counts, the errors and the traces' text."""

    def run(respond, *settings):
        out = tmp_path / f"{len(list(tmp_path.iterdir()))}.jsonl"
        with fake_endpoint(respond) as url:
            players = ["--town", f"openai:m@{url}", "--mafia", f"openai:m@{url}"]
            status, output, errors = mafia("play", *players, "--out", out, "--json", *SHORT, *settings)
        return status, json.loads(output or "{}"), errors, out

    return run


@pytest.mark.slow
def test_a_game_runs_against_transformers_serve(report, tmp_path):
    from huggingface_hub import snapshot_download

    model = snapshot_download(
        "HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "*.txt", "*.safetensors"]
    )
    port = free_port()
    command = [
        program("transformers"),
        "serve",
        model,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--dtype",
        "float32",
    ]
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
    with process([*command, "--log-level", "info"], lambda output: "Uvicorn running" in output, offline):
        player = f"openai:{model}@http://127.0.0.1:{port}/v1"
        counts = report("play", "--mafia", player, "--out", tmp_path / "games", *SHORT, "model.max_reply_tokens=8")
    (trace,) = read_traces(tmp_path / "games")
    assert (trace["stop"], counts["voided"]) == ("finished", 0)
    assert min(counts["model_calls"], counts["reply_tokens"], counts["prompt_tokens"] // 200) >= 2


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


def test_tokens_are_counted_and_concurrency_is_limited(play):
    lock, flying, most = threading.Lock(), [], []

    def respond(body, _):
        with lock:
            flying.append(None)
            most.append(len(flying))
        time.sleep(0.02)
        with lock:
            flying.pop()
        return legal(body)

    _, counts, _, _ = play(respond, "--seeds", "0:6", "hosted.concurrency=3")
    assert (counts["prompt_tokens"], counts["reply_tokens"]) == (7 * counts["model_calls"], 2 * counts["model_calls"])
    assert max(most) == 3


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (lambda: time.sleep(1) or b"", "timed out"),
        (lambda: (500, {}, b"{}"), "answered 500"),
        (lambda: (200, {"Content-Length": 999}, b"{"), "broke off"),
        (lambda: b"<html>", "not a chat completion"),
        (lambda: b'{"choices": []}', "not a chat completion"),
    ],
)
def test_a_fault_voids_the_game_and_forfeits_nothing(play, fault, words):
    status, counts, errors, _ = play(lambda *_: fault(), "hosted.retries=0", "hosted.timeout_seconds=0.3")
    assert (status, counts["voided"], counts["forfeits"], words in errors) == (1, 1, 0, True), errors


@pytest.mark.parametrize("status", [200, 401, 500])
def test_the_key_comes_from_the_environment_and_reaches_no_trace_or_log(play, monkeypatch, status):
    monkeypatch.setenv("MY_KEY", KEY)
    seen = set()

    def echo(_, headers):
        seen.add(key := headers["Authorization"])
        return {"content": key} if status == 200 else (status, {}, json.dumps({"error": key}).encode())

    result, _, errors, out = play(echo, "hosted.api_key_env=MY_KEY", "hosted.retries=0")
    assert (seen, result) == ({f"Bearer {KEY}"}, {200: 0, 401: 2, 500: 1}[status])
    assert KEY not in errors + (out.read_text() if status != 401 else "")


@pytest.mark.parametrize("settings", [[], ["hosted.api_key_env={api.example: MY_KEY}"]])
def test_no_secret_goes_to_a_host_that_it_is_not_tied_to(play, monkeypatch, settings):
    for name in ("MY_KEY", "OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Gateway: {KEY}\nAuthorization: Bearer {KEY}")
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{free_port()}/v1")
    seen = []
    play(lambda body, headers: seen.append(str(headers)) or legal(body), *settings)
    assert seen and KEY not in "".join(seen)


def test_a_key_does_not_follow_a_redirect_to_another_host(play, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    seen = set()
    with fake_endpoint(lambda body, headers: seen.add(headers["Authorization"]) or legal(body)) as elsewhere:
        play(lambda *_: (307, {"Location": f"{elsewhere}/chat/completions"}, b""), "hosted.api_key_env=MY_KEY")
    assert seen == {"Bearer none"}


@pytest.mark.parametrize(
    ("url", "variable"),
    [
        ("https://api.openai.com/v1", "OPENAI_API_KEY"),
        ("http://api.openai.com/v1", None),
        ("https://api.openai.com.example/v1", None),
        ("https://proxy.example/other", "OPENAI_API_KEY"),
        ("https://Mine.example/v1", "MINE"),
        ("http://127.0.0.1:8000/v1", "LOCAL"),
        ("http://127.0.0.1:8001/v1", None),
    ],
)
def test_each_address_gets_the_variable_that_is_tied_to_it(monkeypatch, url, variable):
    monkeypatch.setenv("OPENAI_BASE_URL", "https://proxy.example/v1")
    assert key_variable(Hosted(api_key_env={"mine.example": "MINE", "127.0.0.1:8000": "LOCAL"}), url) == variable


def test_one_variable_for_two_hosts_is_refused_before_either_is_called(mafia):
    seen = []
    with fake_endpoint(lambda *_: seen.append(1)) as first, fake_endpoint(lambda *_: seen.append(2)) as second:
        players = ["--town", f"openai:m@{first}", "--mafia", f"deaf:openai:m@{second}"]
        status, _, errors = mafia("play", *players, "hosted.api_key_env=MY_KEY")
    assert (status, "Say which host it is for" in errors, seen) == (2, True, [])


def test_a_host_that_wants_a_key_and_has_none_is_told_how_to_get_one(play):
    status, _, errors, _ = play(lambda *_: (401, {}, b"no"))
    assert (status, "hosted.api_key_env.127.0.0.1=MY_KEY" in errors) == (2, True)


def test_azure_gets_its_api_version_and_its_own_header(mafia, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    seen = set()
    with fake_endpoint(lambda body, headers: seen.add((headers["Path"], headers["api-key"])) or legal(body)) as url:
        player = f"openai:m@{url}/deployments/d?api-version=2024-10-21"
        assert mafia("play", "--town", player, *SHORT, "hosted.api_key_env.127.0.0.1=MY_KEY")[0] == 0
    assert seen == {("/v1/deployments/d/chat/completions?api-version=2024-10-21", KEY)}


def test_a_host_that_refuses_seed_or_max_tokens_is_asked_its_own_way(play):
    def respond(body, _):
        if "max_tokens" in body:
            return 400, {}, b'{"error": "max_tokens is not supported. Use max_completion_tokens."}'
        return (422, {}, b'{"error": "unknown field: seed"}') if "seed" in body else legal(body)

    assert play(respond)[1]["voided"] == 0


def test_a_prompt_that_the_server_finds_too_long_is_shortened(play):
    def respond(body, _):
        text = "".join(message["content"] for message in body["messages"][1:])
        if len(text) > 1200:
            return 400, {}, b'{"error": "This model\'s maximum context length is 9 tokens."}'
        return (
            legal(body) if "Choose one" in body["messages"][-1]["content"] else {"content": f'Answer: "{"word " * 90}"'}
        )

    status, counts, _, out = play(respond)
    assert (status, counts["voided"], counts["forfeits"], "are left out" in out.read_text()) == (0, 0, 0, True)


def answered(message, finish_reason="stop", prompt_tokens=7, **usage):
    choice = {"message": message, "finish_reason": finish_reason}
    return json.dumps({"choices": [choice], "usage": {"prompt_tokens": prompt_tokens, **usage}}).encode()


@pytest.mark.parametrize("reason", ["error", "insufficient_system_resource", "abort", "content_filter", "RECITATION"])
def test_a_failure_in_a_200_is_an_outage_and_is_not_kept_for_reuse(mafia, tmp_path, reason):
    with fake_endpoint(lambda *_: answered({"content": ""}, reason)) as url:
        player = ["--town", f"openai:m@{url}", "--no-controls", "--store", tmp_path, "--seeds", "0:2"]
        status, _, errors = mafia("eval", *player, *SHORT, "hosted.retries=0")
    assert (status, "was void" in errors, reason in errors) == (1, True, True)
    assert [path.read_text() for path in tmp_path.glob("*.jsonl")] == [""]


@pytest.mark.parametrize(
    "answer", [b"<html>", answered({}), b'{"error": {"code": 502}, "choices": [{"message": {"content": ""}}]}']
)
def test_a_200_that_is_no_completion_is_asked_again(play, waits, answer):
    calls = itertools.count()
    counts = play(lambda body, _: answer if next(calls) % 5 == 0 else legal(body))[1]
    assert (counts["voided"], bool(waits)) == (0, True)


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The seconds that retries would have slept. Their clock moves on by as much."""
    waited = []

    async def sleep(seconds):
        waited.append(seconds)

    monkeypatch.setattr(retrying, "asyncio", SimpleNamespace(sleep=sleep))
    monkeypatch.setattr(anyio, "sleep", sleep)  # The openai client's.
    monkeypatch.setattr(retrying, "time", SimpleNamespace(monotonic=lambda: 1 + sum(waited), time=time.time))
    return waited


@pytest.mark.parametrize(("outage", "voided"), [(300, 0), (10**6, 1)])
def test_an_outage_is_waited_out_aloud_for_ten_minutes(play, waits, outage, voided):
    _, counts, errors, _ = play(lambda body, _: (503, {}, b"") if sum(waits) < outage else legal(body))
    assert (counts["voided"], errors.count("Waiting for it")) == (voided, 1)
    assert min(outage, 600) <= sum(waits) < 700


@pytest.mark.parametrize("seconds", [2, 200])
def test_retry_after_is_honoured(play, waits, seconds):
    assert play(lambda body, _: legal(body) if waits else (429, {"Retry-After": seconds}, b""))[1]["voided"] == 0
    assert waits == [pytest.approx(seconds, abs=0.5)]


def test_an_address_that_never_answered_is_not_waited_for(mafia, waits):
    assert mafia("play", "--town", f"openai:m@http://127.0.0.1:{free_port()}/v1")[0] == 1
    assert sum(waits) < 60


@pytest.mark.parametrize("taken", ["chat_template_kwargs", "enable_thinking", "reasoning_effort", None])
def test_fields_that_a_server_refuses_are_dropped_and_the_loss_of_a_setting_is_said(play, taken):
    known, bodies = {"model", "messages", "max_tokens", "top_k", taken}, []

    def respond(body, _):
        for name in body.keys() - known:
            return 400, {}, f"Unrecognized request argument supplied: {name}".encode()
        bodies.append(body)
        return legal(body)

    _, counts, errors, _ = play(respond, "model.thinking=false", "hosted.extra_body={top_k: 5}")
    assert (counts["voided"], bodies[-1].keys()) == (0, known - {None})
    assert ("model.temperature has no effect" in errors, "model.thinking has no" in errors) == (True, not taken)
    status, _, errors, _ = play(respond, "hosted.extra_body={top_q: 5}")
    assert (status, "refuses hosted.extra_body" in errors) == (2, True)


def test_no_empty_message_is_sent_back(play):
    def respond(body, _):
        if not all(message["content"] for message in body["messages"]):
            return 400, {}, b"empty message"
        return legal(body) if len(body["messages"]) > 2 else {"content": ""}

    _, counts, _, _ = play(respond)
    assert counts["voided"] == 0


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


def test_a_trace_says_what_extra_body_made_of_the_sampling(play):
    sent = []
    extra = "hosted.extra_body={temperature: 1.4, chat_template_kwargs: {mine: 1}}"
    *_, out = play(
        lambda body, _: sent.append(body) or legal(body), "model.temperature=0", "model.thinking=false", extra
    )
    (trace,) = read_traces(out)
    assert {each["sampling"]["temperature"] for each in trace["models"]} == {sent[0]["temperature"]} == {1.4}
    assert sent[0]["chat_template_kwargs"] == {"enable_thinking": False, "mine": 1}


@pytest.mark.parametrize(
    "words",
    [
        "Range of input length should be [1, 30720]",
        "Your request exceeded model token limit: 8192",
        "`inputs` tokens + `max_new_tokens` must be <= 4096",
        "The input token count (9) exceeds the maximum number of tokens allowed (8).",
    ],
)
def test_each_wording_of_an_overflow_is_known(words):
    assert is_too_long(words)


@pytest.mark.parametrize(
    ("context", "caches"), [(520, False), (700, True), (10**6, True)], ids=["cuts", "cuts and caches", "caches"]
)
def test_a_prompt_is_shortened_if_the_server_cuts_it_and_not_if_it_only_leaves_out_its_cache(play, context, caches):
    cache, counts = [""], []

    def respond(body, _):
        prompt = "".join(message["content"] for message in body["messages"])[-4 * context :]
        shared = (os.path.commonprefix([prompt, earlier]) for earlier in cache)  # noqa: RUF071 - these are no paths
        cached = max(map(len, shared)) if caches else 0
        cache.append(prompt)
        counts.append((len(prompt) - cached) // 4)
        is_ballot = "Choose one" in body["messages"][-1]["content"]
        return answered(
            legal(body) if is_ballot else {"content": f'Answer: "{"word " * 90}"'}, prompt_tokens=counts[-1]
        )

    status, report, errors, out = play(respond, "rules.discussion_rounds=3")
    cuts = context < 10**6
    assert (status, report["voided"], "cuts long prompts" in errors) == (0, 0, cuts), errors
    assert ("are left out" in out.read_text(), len(counts) > report["model_calls"]) == (cuts, True)


def refusal(words, status=400):
    return status, {}, json.dumps({"error": {"message": words, "code": 400}}).encode()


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


@pytest.mark.parametrize(
    ("thinking", "answer"),
    [
        (False, refusal("Reasoning is mandatory for this endpoint and cannot be disabled.")),
        (False, refusal("Provider returned error", status=200)),
        (False, refusal("Budget 0 is invalid. This model only works in thinking mode.")),
        (True, refusal('"llama3.1:8b" does not support thinking')),
    ],
    ids=["OpenRouter", "OpenRouter within a 200", "Gemini", "Ollama"],
)
def test_a_switch_for_thinking_that_is_refused_without_its_name_is_left_out(play, thinking, answer):
    def respond(body, _):
        return answer if "reasoning_effort" in body else legal(body)

    status, counts, errors, _ = play(respond, f"model.thinking={thinking}")
    assert (status, counts["voided"], "model.thinking may have no effect" in errors) == (0, 0, True), errors


def test_the_switch_is_kept_when_it_was_not_the_trouble(play):
    answered_bodies, refused = [], []

    def respond(body, _):
        if not refused or body["seed"] == refused[0]:
            refused.append(body["seed"])
            return refusal("This prompt is not allowed.")
        answered_bodies.append(body)
        return legal(body)

    _, counts, _, _ = play(respond, "model.thinking=false", "--seeds", "0:2", "hosted.concurrency=1")
    assert (counts["voided"], {body["reasoning_effort"] for body in answered_bodies}) == (1, {"none"})


def test_text_after_the_end_of_the_turn_is_not_kept(play):
    _, _, _, out = play(lambda body, _: {"content": legal(body)["content"] + "<|im_end|>SECRET"})
    assert "SECRET" not in out.read_text()


@pytest.mark.parametrize(
    ("code", "body", "status", "words"),
    [
        (403, b"Your input was flagged by moderation", 1, "Every game was void"),
        (403, b"Forbidden", 2, "valid key"),
        (402, b"Insufficient Balance", 1, "no credit"),
        (429, b'{"error": {"code": "insufficient_quota"}}', 1, "no credit"),
        (400, b"\x1b]0;owned\x07\x1b[2Jbad", 1, "answered 400"),
        (200, b" " * (17 * 2**20), 1, "more than 16 MiB"),
        (400, b"Your credit balance is too low", 1, "no credit"),
        (200, b'{"error": {"code": 402}}', 1, "no credit"),
        (400, b"API key not valid.", 2, "valid key"),
        (400, b"max_tokens is too large: 256.", 2, "refuses model.max_reply_tokens"),
    ],
    ids=[
        "moderation",
        "key",
        "402",
        "quota",
        "escapes",
        "endless",
        "credit as 400",
        "credit as 200",
        "key as 400",
        "budget",
    ],
)
def test_each_refusal_is_told_apart_with_no_waiting_and_no_escape_code(play, waits, code, body, status, words):
    got, _, errors, _ = play(lambda *_: (code, {}, body))
    assert (got, words in errors, "\x1b" in errors) == (status, True, False), errors
    assert len(waits) == (4 if code == 429 else 0)  # The openai client retries any 429.
