import json

import pytest

from mafia_workflow.errors import BadInput
from mafia_workflow.rules import Event
from mafia_workflow.workflow.episode import Match
from mafia_workflow.workflow.trace import append_traces, conversations, read_traces, replay_trace, trace_of
from tests.support import VARIANTS, FakeBackend, control, episodes, fake_player, first_option


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_trace_holds_every_prompt_and_reply_and_replays_to_the_same_game(variant, tmp_path):
    spec = fake_player()
    backend = FakeBackend(lambda query: first_option(query) if query.seed % 4 else "é\ud800 or Bob or Carl")
    (episode,) = episodes([Match.between(VARIANTS[variant], 7, spec, control("babble"))], {spec: backend})
    append_traces(tmp_path / "games.jsonl", [trace_of(episode)])
    (trace,) = read_traces(tmp_path / "games.jsonl")
    assert sorted(str(prompt) for _, prompt in conversations(trace)) == sorted(str(q.messages) for q in backend.queries)
    assert [Event.from_json(event) for event in trace["events"]] == episode.game.events
    assert replay_trace(trace).events == episode.game.events


def test_a_torn_last_line_is_skipped_and_foreign_or_newer_files_are_named(tmp_path):
    path = tmp_path / "games.jsonl"
    (episode,) = episodes([Match.between(VARIANTS["mafia6"], 0, control("random"), control("random"))])
    append_traces(path, [trace_of(episode)] * 2)
    path.write_bytes(path.read_bytes()[:-20])
    assert len(list(read_traces(path))) == 1
    for content, words in [({"seed": 1}, "not a game trace"), (trace_of(episode) | {"version": 2}, "newer")]:
        path.write_text(json.dumps(content) + "\n")
        with pytest.raises(BadInput, match=f"line 1: .*{words}"):
            list(read_traces(path))
