"""Which key goes to which host, and that it goes nowhere else."""

import json

import pytest

from mafia_workflow.config.keys import key_variable
from mafia_workflow.config.schema import Hosted
from tests.engines.endpoint.answers import SHORT, legal
from tests.servers import fake_endpoint, free_port

KEY = "sk-very-secret-key"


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
