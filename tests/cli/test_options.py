"""A setting or an option takes effect, or is warned about."""

import pytest

from mafia_workflow import read_traces


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        (["rules.discussion=bidding", "rules.discussion_rounds=2"], "rules.discussion_rounds"),
        (["rules.discussion=bidding", "rules.overpower=true"], "rules.overpower"),
        (["rules.discussion=open_floor", "rules.discussion_rounds=2"], "rules.discussion_rounds"),
        (["rules.self_heal=false"], "rules.self_heal"),
        (["--town", "random", "--town=reveal"], "--town"),
        (["--seeds", "1", "--seeds", "2"], "--seeds"),
        (["--preset", "werewolf7", "workflow_args.preset=aiwolf5"], "--preset"),
        (["model.temperature=0"], "model.temperature"),
        (["hosted.retries=1"], "hosted.retries"),
    ],
)
def test_a_setting_with_no_effect_is_named(mafia, arguments, name):
    status, _, errors = mafia("play", *arguments)
    assert (status, errors.count("\n"), errors.startswith(name)) == (0, 1, True), errors


def test_a_run_samples_as_it_is_told_and_keeps_its_style_aloud(mafia, saved_run, tmp_path):
    def chosen_the_likeliest(*settings):
        out = tmp_path / str(len(settings))
        _, _, errors = mafia("play", "--town", f"run:{saved_run}", "--seeds", "0:4", "--out", out, *settings)
        calls = [d["call"] for game in read_traces(out) for d in game["decisions"] if d["call"] and d["ask"] == "vote"]
        return all(
            dict(call["chances"])[call["reply"]] == max(dict(call["chances"]).values()) for call in calls
        ), errors

    assert not chosen_the_likeliest()[0]
    is_greedy, errors = chosen_the_likeliest("model.temperature=0", "workflow_args.language=zh")
    assert is_greedy and "workflow_args.language has no effect on run:" in errors


@pytest.mark.parametrize("command", [["eval"], ["league", "--player", "random"], ["audit", "--player", "random"]])
def test_a_billion_seeds_are_refused(mafia, command):
    status, _, errors = mafia(*command, "--seeds", "0:1000000000")
    assert (status, "at most 10,000,000" in errors) == (2, True)


def test_progress_shows_when_the_output_is_redirected(mafia, monkeypatch):
    monkeypatch.setattr("mafia_workflow.evaluation.progress._PROGRESS_SECONDS", 0)
    assert "played 2 of 3" in mafia("play", "--seeds", "0:3")[2]
