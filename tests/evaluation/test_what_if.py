"""Playing on from a stored decision, playing one deal many times, and a loaded player."""

import json
from collections import Counter

import pytest

from mafia_workflow import (
    Action,
    BadInput,
    Game,
    conversations,
    load_player,
    play,
    preset,
    read_traces,
    replay_trace,
    what_if,
)
from mafia_workflow.workflow.traces.trace import traces_with_ids
from tests.servers import fake_endpoint

SILENCE = Action("speak", text="")
CHOICE = ["rules.speech=claims", "rules.discussion_rounds=1", "rules.overpower=false", "rules.max_days=1"]
MODEL = ["workflow_args.answer=choice", "local.cache_mb=32"]


def first(trace, test):
    return next(number for number, decision in enumerate(trace["decisions"]) if test(decision))


def role_of(trace, decision):
    return next(seat["role"] for seat in trace["seats"] if seat["name"] == decision["player"])


@pytest.fixture(scope="module")
def bluffed():
    """A game, and the decision in which its Mafia first lies."""
    (trace,) = play("reveal", "bluff", seeds=1, overrides=["rules.discussion_rounds=1"])
    return trace, first(trace, lambda each: each["ask"] == "speech" and role_of(trace, each) == "mafia")


def test_a_lie_that_town_believes_is_worth_more_than_silence(bluffed):
    result = what_if(*bluffed, instead=SILENCE, samples=150)
    assert result["side"] == "mafia" and len(result["games"]) == 300
    assert result["low"] < result["difference"] < result["high"] < 0
    assert result["difference"] == pytest.approx(result["changed"] - result["as_played"])


def test_a_change_of_nothing_makes_no_difference_although_samples_differ(bluffed):
    trace, lie = bluffed
    result = what_if(trace, lie, instead=Action.from_json(trace["decisions"][lie]["action"]), samples=50)
    assert result["difference"] == 0 and 0 < result["as_played"] < 1
    games = result["games"]
    assert [game["events"] for game in games[::2]] == [game["events"] for game in games[1::2]]
    assert len({game["orders"][-1] for game in games}) > 1


def test_earlier_sealed_ballots_stand_and_later_ones_are_cast_anew():
    (trace,) = play(seeds=2)
    third = first(trace, lambda each: each["ask"] == "vote") + 2
    games = what_if(trace, third, instead=trace["decisions"][third]["action"]["target"], samples=20)["games"]
    for game in games:
        assert game["decisions"][: third + 1] == trace["decisions"][: third + 1]
        assert [event.to_json() for event in replay_trace(game).events] == game["events"]
    assert len({game["decisions"][third + 1]["action"]["target"] for game in games}) > 1


@pytest.mark.parametrize("style", [[], ["workflow_args.labels=relative"]], ids=["names", "relative"])
def test_every_model_seats_chat_is_as_it_was(tiny, style):
    player = f"deaf:hf:{tiny()}" if style else f"hf:{tiny()}"
    (trace,) = play(player, player, seeds=3, overrides=[*CHOICE, *MODEL, *style])
    last_speech = first(trace, lambda each: each["ask"] == "vote") - 1
    speaker = trace["decisions"][last_speech]["player"]

    def ballot_prompts(game):
        return {turn["player"]: prompt for turn, prompt in conversations(game) if turn["ask"] == "vote"}

    games = what_if(trace, last_speech, instead="I am a Villager", samples=2, overrides=MODEL[1:])["games"]
    assert ballot_prompts(games[0]) == ballot_prompts(games[2]) == ballot_prompts(trace)
    assert ballot_prompts(games[1])[speaker][-2] == {"role": "assistant", "content": "I am a Villager"}
    with pytest.raises(BadInput, match="prompted in another way"):
        what_if(trace, last_speech, instead=SILENCE, samples=1, overrides=["workflow_args.answer=text"])


def test_it_plays_on_with_the_games_settings_and_asks_for_those_that_a_trace_lacks():
    requests = []
    own = ["workflow_args.prompt=compact", "model.temperature=0.2", "model.max_reply_tokens=77"]

    def respond(body, _):
        requests.append((body["messages"][0]["content"], body["temperature"], body["max_tokens"]))
        return {"content": "Answer: Pass"}

    with fake_endpoint(respond) as url:
        player = f"openai:m@{url}"

        def settings_in(trace, *overrides):
            requests.clear()
            kill = trace["decisions"][0]["action"]["target"]
            what_if(trace, 0, kill, town=player, samples=1, overrides=overrides)
            return set(requests)

        small = ["rules.discussion_rounds=0", "rules.max_days=1"]
        (trace,) = play(player, preset="mafia6", overrides=[*own, *small])
        ((system, _, _),) = played = set(requests)
        assert settings_in(json.loads(json.dumps(trace))) == played == {(system, 0.2, 77)}
        assert settings_in(trace, "model.temperature=0.5") == {(system, 0.5, 77)}
        del trace["models"]
        with pytest.raises(BadInput, match="older release"):
            settings_in(trace)
        assert settings_in(trace, *own) == played
        (trace,) = play(player, preset="mafia6", overrides=[*own, *small, "hosted.extra_body={user: private}"])
        assert '"user": "private"' not in json.dumps(trace)
        with pytest.raises(BadInput, match="extra_body"):
            settings_in(trace)
        assert settings_in(trace, "hosted.extra_body={user: private}") == played


def test_a_run_with_a_short_name_plays_on_with_the_games_sampling_and_not_its_own(saved_run):
    (trace,) = play(f"random=run:{saved_run}", seeds=1000, overrides=["model.temperature=0.3", "local.cache_mb=32"])
    decision = trace["decisions"][0]
    instead = Action.from_json(decision["action"])
    game, _ = what_if(trace, 0, instead, samples=1, overrides=["local.cache_mb=32"])["games"]
    assert game["models"] == trace["models"] and game["models"][0]["sampling"]["temperature"] == 0.3


def test_what_cannot_be_played_on_is_refused_with_its_cause(bluffed):
    trace, lie = bluffed
    with pytest.raises(BadInput, match="numbered from 0"):
        what_if(trace, -1, instead=SILENCE)
    with pytest.raises(BadInput, match="You cannot vote now"):
        what_if(trace, lie, instead=Action("vote", "Bob"))
    (clumsy,) = play(mafia=lambda view: Action("pass"))
    with pytest.raises(BadInput, match="was rejected"):
        what_if(clumsy, first(clumsy, lambda each: each["ruling"] == "warned"), instead=SILENCE, mafia="random")
    with pytest.raises(BadInput, match="Say who plays on"):
        what_if(clumsy, first(clumsy, lambda each: each["ruling"] == "accepted"), instead=SILENCE)


def test_the_command_is_the_same(bluffed, report, mafia, tmp_path):
    play("reveal", "bluff", seeds="0:3", overrides=["rules.discussion_rounds=1"], out=tmp_path / "games.jsonl")
    game_id, _ = list(traces_with_ids(tmp_path / "games.jsonl"))[1]
    command = ["what-if", tmp_path / "games.jsonl", "--decision", bluffed[1], "--answer", "", "--samples", 30]
    expected = what_if(*bluffed, instead=SILENCE, samples=30)
    games = expected.pop("games")
    assert report(*command, "--game", game_id, "--out", tmp_path / "out.jsonl") == expected
    assert list(read_traces(tmp_path / "out.jsonl")) == json.loads(json.dumps(games))
    assert mafia(*command, "--game", "nothing")[0] == mafia(*command)[0] == 2


def test_samples_of_a_seed_share_its_deal_and_differ_in_luck():
    traces = play(seeds=[4, 5], samples=10)
    assert [trace["seed"] for trace in traces] == [4] * 10 + [5] * 10
    assert all(trace["seats"] == traces[0]["seats"] for trace in traces[:10])
    assert traces[0]["events"] == play(seeds=4)[0]["events"]
    assert {trace["outcome"] for trace in traces[:10]} == {"town", "mafia"}


def test_a_loaded_player_can_be_wrapped_and_acts_by_the_probabilities_that_it_gives(saved_run):
    trained = load_player(f"run:{saved_run}", ["local.cache_mb=32"])
    game = Game(preset(speech="claims"), 0)
    view = game.view(game.current_player)
    probabilities = trained.probabilities(view)
    assert probabilities.keys() == set(view.legal_actions) and sum(probabilities.values()) == pytest.approx(1)
    acted = Counter(trained.act(view) for _ in range(200))
    assert all(acted[action] / 200 == pytest.approx(share, abs=0.11) for action, share in probabilities.items())
    assert probabilities != load_player(f"run:{saved_run}@0", ["local.cache_mb=32"]).probabilities(view)
    assert trained.belief(view).keys() == set(view.alive) - {view.player}

    def quiet(view):
        return SILENCE if view.request.ask == "speech" else trained.act(view)

    (trace,) = play(quiet, overrides=CHOICE)
    assert {decision["ruling"] for decision in trace["decisions"]} == {"accepted"}
    with pytest.raises(BadInput, match="gives no probabilities"):
        load_player("reveal").belief(view)
