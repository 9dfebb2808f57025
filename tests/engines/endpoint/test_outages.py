"""An endpoint's faults: which are waited out, which void a game, and which stop the command."""

import itertools
import time

import pytest

from tests.engines.endpoint.answers import SHORT, answered, legal
from tests.servers import fake_endpoint, free_port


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
