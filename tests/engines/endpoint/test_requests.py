"""What an endpoint is sent, and how that is fitted to what it takes."""

import os
import threading
import time

import pytest

from mafia_workflow.engines.endpoint.replies import is_too_long
from mafia_workflow.workflow.traces.trace import read_traces
from tests.engines.endpoint.answers import SHORT, answered, legal, refusal
from tests.servers import free_port, process, program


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
