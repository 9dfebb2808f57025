import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mafia_workflow.errors import BadInput
from mafia_workflow.rules import Event
from mafia_workflow.viewer.scene import whole_game
from mafia_workflow.workflow.traces.story import story
from mafia_workflow.workflow.traces.tally import Tally
from mafia_workflow.workflow.traces.trace import append_traces, conversations, read_traces, replay_trace, trace_of
from tests.support import ROOT, VARIANTS, FakeChatModel, between, control, episodes, fake_player, first_option


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_trace_holds_every_prompt_and_reply_and_replays_to_the_same_game(variant, tmp_path):
    spec = fake_player()
    backend = FakeChatModel(lambda query: first_option(query) if query.seed % 4 else "é\ud800 or Bob or Carl")
    (episode,) = episodes([between(VARIANTS[variant], 7, spec, control("babble"))], {spec: backend})
    append_traces(tmp_path / "games.jsonl", [trace_of(episode)])
    (trace,) = read_traces(tmp_path / "games.jsonl")
    assert sorted(str(prompt) for _, prompt in conversations(trace)) == sorted(str(q.messages) for q in backend.queries)
    assert [Event.from_json(event) for event in trace["events"]] == episode.game.events
    assert replay_trace(trace).events == episode.game.events


def test_a_torn_last_line_is_skipped_and_foreign_or_newer_files_are_named(tmp_path):
    path = tmp_path / "games.jsonl"
    (episode,) = episodes([between(VARIANTS["mafia6"], 0, control("random"), control("random"))])
    append_traces(path, [trace_of(episode)] * 2)
    path.write_bytes(path.read_bytes()[:-20])
    assert len(list(read_traces(path))) == 1
    for content, words in [({"seed": 1}, "not a game trace"), (trace_of(episode) | {"version": 2}, "newer")]:
        path.write_text(json.dumps(content) + "\n")
        with pytest.raises(BadInput, match=f"line 1: .*{words}"):
            list(read_traces(path))


def _places(value, path=()):
    yield path
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield from _places(inner, (*path, key))


SAMPLE = (ROOT / "tests/fixtures/v1/run/games.jsonl").read_bytes().splitlines()[0]
ODD = st.sampled_from([..., None, True, -1, 1.5, 10**30, "", "Bob", "<b>", [], [[]], ["Bob"], {}, {"kind": "end"}])


@settings(max_examples=400)
@given(place=st.sampled_from(list(_places(json.loads(SAMPLE)))[1:]), value=ODD)
def test_a_changed_trace_is_refused_by_line_or_can_be_shown(tmp_path_factory, place, value):
    parent = trace = json.loads(SAMPLE)
    for key in place[:-1]:
        parent = parent[key]
    if value is ...:
        del parent[place[-1]]
    else:
        parent[place[-1]] = value
    (path := tmp_path_factory.getbasetemp() / "changed.jsonl").write_text(json.dumps(trace) + "\n")
    try:
        (read,) = read_traces(path)
    except BadInput as error:
        assert f"{path}, line 1" in str(error)
    else:
        assert story(read) and whole_game(read) and Tally().add([read]).games == 1
        assert all(prompt is not None for _, prompt in conversations(read))


@given(cut=st.integers(1, len(SAMPLE) - 1))
def test_a_file_cut_anywhere_keeps_its_whole_games(tmp_path_factory, cut):
    (path := tmp_path_factory.getbasetemp() / "cut.jsonl").write_bytes(SAMPLE + b"\n" + SAMPLE[:cut])
    assert len(list(read_traces(path))) == 1
