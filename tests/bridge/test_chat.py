"""Chat mode, the server's own players, and TRL learning through both."""

import json

import pytest
import safetensors.torch

from mafia_workflow import BadInput, RunFailed, load_config
from openenv_bridge import MafiaAction, MafiaEnv, MafiaEnvironment
from openenv_bridge.house import open_house
from tests.support import options_in, run_python
from tests.tiny import build_name_sayer


@pytest.mark.parametrize("preset", ["mafia6", "aiwolf13"])
def test_a_reply_is_read_by_our_reader_so_its_reasoning_is_never_said(url, preset):
    with MafiaEnv(url).sync() as env:
        result, chats = (
            env.reset(seed=1, chat=True, preset=preset, overpower=False, discussion_rounds=1, max_days=2),
            {},
        )
        while not result.done:
            seen = result.observation
            assert seen.messages[:-1] == chats.get(seen.current_player, seen.messages[:1])
            answer = "I am a Villager" if seen.ask == "speech" else options_in(seen.messages)[0]
            reply = f'Reasoning: my secret is that I am {seen.role}.\nAnswer: "{answer}"'
            chats[seen.current_player] = [*seen.messages, {"role": "assistant", "content": reply}]
            result = env.step(MafiaAction(reply=reply))
            assert not any("secret" in event.text or event.kind == "warning" for event in result.observation.events)
    assert {event.text for event in result.observation.events if event.kind == "speech"} == {"I am a Villager"}


def test_an_unreadable_or_cut_off_reply_is_warned_and_the_modes_do_not_mix():
    environment = MafiaEnvironment()
    first = environment.reset(seed=0, seat="mafia", chat=True, prompt="compact", language="zh")
    with pytest.raises(BadInput, match="chat mode"):
        environment.step(first.legal_actions[0])
    warned = environment.step(MafiaAction(reply=first.legal_actions[0].target, cut_off=True))
    assert len(warned.messages) == 2 and "截断" in warned.messages[-1]["content"]
    environment.reset()
    with pytest.raises(BadInput, match="chat=True"):
        environment.step(MafiaAction(reply="Bob"))


def test_chat_mode_has_the_current_edition_and_other_observations_ask_for_no_format():
    environment = MafiaEnvironment()
    current = environment.reset(seed=0, chat=True, edition=load_config().workflow_args.edition).messages
    assert environment.reset(seed=0, chat=True).messages == current
    assert environment.reset(seed=0, chat=True, edition=1).messages != current
    assert "Answer:" not in environment.reset(seed=0).text


def test_only_whoever_starts_the_server_can_seat_a_model_or_a_file(tiny, tmp_path):
    (tmp_path / "mine.py").write_text(f"open('{tmp_path}/ran', 'w')\ndef act(view): return view.legal_actions[0]")
    with open_house(f"hf:{tiny()}", None, ["workflow_args.answer=choice", "local.cache_mb=32"]) as house:
        environment = MafiaEnvironment(house)
        for player in (f"{tmp_path}/mine.py:act", f"hf:{tiny()}"):
            with pytest.raises(BadInput, match="not a control"):
                environment.reset(seat="mafia", town_control=player)

        def town_speaks(**options):
            seen = environment.reset(seed=0, seat="mafia", speech="claims", discussion_rounds=1, max_days=1, **options)
            while not seen.done:
                seen = environment.step(seen.legal_actions[0])
            return any(event.text for event in seen.events)

        assert (town_speaks(), town_speaks(town_control="random")) == (True, False)
    assert not (tmp_path / "ran").exists()


def test_a_failure_of_the_servers_player_voids_the_game(tmp_path):
    (tmp_path / "mine.py").write_text(
        "def act(view): return view.legal_actions[0] if view.request.ask == 'check' else 1 / 0"
    )
    with open_house(f"{tmp_path}/mine.py:act", None, []) as house:
        environment = MafiaEnvironment(house)
        seen = environment.reset(seed=0, seat="mafia")
        with pytest.raises(RunFailed, match="void"):
            while True:
                seen = environment.step(seen.legal_actions[0])


@pytest.mark.slow
def test_trls_grpo_trainer_makes_a_step_through_it(start_server, tmp_path):
    model = build_name_sayer(tmp_path / "model", players=6)
    with start_server("--town", "reveal") as url:
        options = ["--model", model, "--url", url, "--steps", 1, "--group-size", 8, "--reply-tokens", 3]
        result = run_python("examples/trl_grpo.py", *options, "--out", tmp_path / "out")
    assert result.returncode == 0, result.stderr[-4000:]
    first, *_ = json.loads((tmp_path / "out/checkpoint-1/trainer_state.json").read_text())["log_history"]
    assert first["reward_std"] > 0 and first["grad_norm"] > 0
    before, after = (safetensors.torch.load_file(f"{folder}/model.safetensors") for folder in (model, tmp_path / "out"))
    assert not all(before[name].equal(after[name]) for name in before)
