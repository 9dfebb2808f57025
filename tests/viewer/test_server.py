import base64
import gzip
import http.client
import json
import re
import shutil
from urllib.parse import urlsplit

import httpx
import pytest

from mafia_workflow.viewer.library import Library
from tests.support import ROOT, VARIANTS, tiny_settings

START = {"preset": "mafia6", "town": "random", "mafia": "random", "seat": "none"}


def ask(url, path, body=None, **headers):
    connection = http.client.HTTPConnection(urlsplit(url).netloc)
    headers = {"Content-Type": "application/json"} | {name.replace("_", "-"): value for name, value in headers.items()}
    path += ("&" if "?" in path else "?") + urlsplit(url).query
    connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
    with connection.getresponse() as response:
        return response.status, response.read().decode()


@pytest.mark.parametrize(
    ("path", "body", "headers", "status"),
    [
        ("/api/game?dataset=0-0&place=2", None, {}, 200),
        ("/api/live/start", START, {}, 200),
        ("/", None, {"Host": "evil.example"}, 403),
        ("/api/catalogue", None, {"Host": "127.0.0.1.evil.example:80"}, 403),
        ("/api/live/start", START, {"Origin": "http://evil.example"}, 403),
        ("/api/live/start", START, {"Origin": "http://127.0.0.1:1"}, 403),
        ("/api/catalogue", None, {"Sec_Fetch_Site": "cross-site"}, 403),
        ("/api/live/start", START, {"Content_Type": "text/plain"}, 400),
        ("/api/live/start", START | {"town": "hf:some/model"}, {}, 400),
        ("/api/live/start", START | {"mafia": ["random"]}, {}, 400),
        ("/api/live/move", {"turn": "x", "option": 0}, {}, 400),
        ("/../pyproject.toml", None, {}, 404),
        ("/api/game?dataset=../games.jsonl&place=0", None, {}, 404),
        ("/api/game?dataset=0-0&place=3", None, {}, 404),
    ],
)
def test_it_answers_only_its_own_page_and_only_about_what_it_was_given(serve, record, path, body, headers, status):
    assert ask(serve(record(VARIANTS["claims"])[0]), path, body, **headers)[0] == status


@pytest.mark.parametrize("query", ["", "token=", "token=wrong", "token=%C3%A9", "ticket="])
def test_nothing_is_shown_or_started_without_the_printed_token(serve, query):
    url = serve()
    without = f"{url.partition('?')[0]}?{query}"
    for path, body in (("/", None), ("/api/catalogue", None), ("/api/live/start", START)):
        status, answer = ask(without, path, body)
        assert (status, "address that `mafia view` printed" in answer) == (403, True)
    assert ask(url, "/api/live") == (200, "{}")


def test_the_address_on_the_browsers_command_line_works_once(viewer_of):
    viewer = viewer_of()
    address = viewer.url_for_one_visit()
    with httpx.Client(trust_env=False, follow_redirects=True) as client:
        first, second = client.get(address), client.get(address)
    assert (first.status_code, first.url, second.status_code) == (200, viewer.url, 403)
    assert viewer.token not in address


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda line: b'{"seed": 1}\n', "line 1: this is not a game trace"),
        (lambda line: line + line.replace(b'"version":1', b'"version":2', 1), "line 2: trace format 2 is newer"),
        (lambda line: b'{"format": "mafia-eval", "version": 9}', "newer"),
        (lambda line: b"", "holds no whole game"),
    ],
)
def test_a_file_that_cannot_be_shown_is_named(mafia, record, tmp_path, change, words):
    path, _ = record(VARIANTS["claims"], seeds=[0])
    path.write_bytes(change(path.read_bytes()))
    status, _, errors = mafia("view", path, "--out", tmp_path / "page.html")
    assert (status, str(path) in errors, words in errors) == (2, True, True)


def test_the_index_follows_a_file_that_grows_and_is_cut_back(record):
    path, _ = record(VARIANTS["claims"], seeds=[0])
    library, first = Library([path]), path.read_bytes()
    for seeds in ([1, 2], [7, 8, 9]):
        path.write_bytes(first)
        record(VARIANTS["claims"], seeds=seeds)
        library.catalogue()
        assert [int(row[0]) for row in library.rows("0-0")] == [0, *seeds]


def test_an_aggregate_page_holds_no_game_path_or_prompt(mafia, tmp_path):
    def embedded(*flags):
        assert mafia("view", ROOT / "tests/fixtures/v1/run", "--out", tmp_path / "page.html", *flags)[0] == 0
        return re.search(r'id="embedded">(.*?)</script>', (tmp_path / "page.html").read_text())[1]

    whole, shared = embedded(), embedded("--aggregate")
    assert b"You are" in gzip.decompress(base64.b64decode(json.loads(whole)["bundles"]["0-0"][0]))
    assert json.loads(shared)["bundles"] == {} and json.loads(shared)["reports"][0]["metrics"][0]["games"] == 4
    assert all(word in whole and word not in shared for word in ("tiny", "train.jsonl", "phrases"))


def test_an_aggregate_page_names_no_code_or_player_of_the_users(mafia, tmp_path):
    (tmp_path / "secret.py").write_text("def first(view):\n    return view.legal_actions[0]\n")
    own = f"{tmp_path}/secret.py:first"
    league = mafia("league", "--player", own, "--player", "random", "--seeds", "0:4", "--json")[1]
    (tmp_path / "eval.json").write_text(mafia("eval", "--town", own, "--seeds", "0:4", "--json")[1])
    for name, code in (("a", f"{tmp_path}/secret.py:loss"), ("b", "secret.losses:plain")):
        run = shutil.copytree(ROOT / "tests/fixtures/v1/run", tmp_path / name)
        settings = (run / "config.yaml").read_text()
        (run / "config.yaml").write_text(
            settings.replace("algorithm:\n", f"algorithm:\n  loss: {code}\n  estimator: {code}\n")
        )
        (run / "league.json").write_text(league)
    given = [tmp_path / name for name in ("a", "b", "eval.json")]
    pages = []
    for flags in ([], ["--aggregate"]):
        assert mafia("view", *given, "--out", tmp_path / "page.html", *flags)[0] == 0
        pages.append(re.search(r'id="embedded">(.*?)</script>', (tmp_path / "page.html").read_text())[1])
    whole, shared = pages
    assert all(word in whole and word not in shared for word in ("secret", tmp_path.name))
    players = [result["player"] for result in json.loads(shared)["reports"][2]["results"]]
    assert players[:2] == ["unnamed 1", "random"]


def test_only_a_served_page_waits_for_a_run_and_never_for_a_file(mafia, tmp_path):
    status, _, errors = mafia("view", tmp_path / "soon", "--out", tmp_path / "page.html")
    assert (status, "No run has started in" in errors) == (2, True)
    status, _, errors = mafia("view", tmp_path / "mistyped.jsonl")
    assert (status, "No such file" in errors) == (2, True)


def test_out_replaces_only_a_page_of_ours(mafia, record):
    path, _ = record(VARIANTS["claims"])
    assert mafia("view", path, "--out", path)[0] == 2


def test_with_logview_the_debug_backbone_serves_its_games(mafia, tiny, monkeypatch):
    served = []
    monkeypatch.setattr(
        "mafia_workflow.viewer.server.Viewer.serve_forever",
        lambda viewer: served.append(viewer.routes["GET", "/api/game"]({"dataset": "0-0", "place": "0"})),
    )
    status, output, _ = mafia("train", "--backbone", "debug", "--with-logview", *tiny_settings(tiny(), "debug.seeds=1"))
    assert (status, "The viewer is at http://127.0.0.1:" in output, "advantages" in served[0]) == (0, True, True)
