import re

import pytest

from mafia_workflow.config import dump_config, load_config
from mafia_workflow.config.loading import setting_names
from mafia_workflow.errors import BadInput
from mafia_workflow.training.plan import Plan
from tests.support import ROOT


@pytest.mark.parametrize("path", sorted((ROOT / "configs").glob("*.yaml")), ids=lambda path: path.name)
def test_every_shipped_config_loads_and_survives_being_saved(path, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(ROOT)
    # These go on from the run of another config.
    alone = ["model.path=HuggingFaceTB/SmolLM2-135M-Instruct", "auxiliary_model.path=null"]
    overrides = {
        "learn_town": alone,
        "learn_werewolf": alone,
        "learn_listener": alone,
        "learn_lies": [*alone, "warm_start.player=impostor:trusting"],
    }
    config = load_config(path, overrides.get(path.stem, []))
    assert Plan.of(config).groups(1)
    (tmp_path / "saved.yaml").write_text(dump_config(config))
    assert load_config(tmp_path / "saved.yaml") == config
    assert "has no effect" not in caplog.text


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("algorithm: {lerning_rate: 1}", ["algorithm.lerning_rate", "'algorithm.learning_rate'"]),
        ("algoritm: {group_size: 4}", ["algoritm.group_size", "'algorithm.group_size'"]),
        ("workflow_args: {speech: free}", ["workflow_args.speech", "'rules.speech'"]),
        ("workflow_args: {prompt: compcat}", ["workflow_args.prompt", "'compact'"]),
        ("workflow_args: {trainable_target: twon}", ["workflow_args.trainable_target", "'town'"]),
        ("workflow_args: {trainable_target: [witch]}", ["'witch' is no side or role"]),
        ("workflow_args: {trainable_target: []}", ["trainable_target"]),
        ("rules: {playres: 7}", ["rules.playres", "'players'"]),
        ("rules: {mafia: 3}", ["rules.mafia", "decided at the deal"]),
        ("algorithm: {group_size: 1}", ["algorithm.group_size", "2"]),
        ("algorithm: {total_steps: true}", ["algorithm.total_steps", "cannot be true"]),
        ("algorithm: {learning_rate: .nan}", ["algorithm.learning_rate"]),
        ("model: gpt2", ["model: is a section"]),
        ("version: 2", ["newer"]),
        ("seed: 1\nseed: 2", ["line 2", "duplicate key"]),
        ("seed: 1\n\nSeed: 2", ["line 3", "duplicate key"]),
        (
            "seed: 1\nalgorithm:\n  batch_size: 2\n  group_size: 1.5\n  total_steps: 3",
            ["line 4", "algorithm.group_size"],
        ),
        ("seed: 1\nrun_dir:\xa0runs/a", ["line 2", "no-break space"]),
        ("lora:\n\xa0\xa0rank: 4", ["line 2", "no-break space"]),
        ("seed: -1", ["line 1", "seed"]),
        ("rules: {players: 21}", ["from 4 to 20"]),
        ("model: {max_reply_tokens: 200000}", ["131072"]),
        pytest.param("seed: " + "[" * 5000, ["32 levels"], id="deep"),
        pytest.param(
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)),
            ["10,000 values"],
            id="aliases",
        ),
        pytest.param("#" * 2**21, ["1 MiB"], id="large"),
        ("seed: !!python/object/apply:os.getpid []", ["line 1"]),
        ("seed: [1", ["line"]),
        ("", ["found none"]),
        ("lora:\n#  rank: 8", ["line 1", "lora is empty"]),
        ("opponents: {mix: {random: 1, Random: 3}}", ["opponents.mix", "twice"]),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_nearest_right_name(tmp_path, text, words):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(BadInput) as error:
        load_config(tmp_path / "mine.yaml")
    assert all(word in str(error.value) for word in ["mine.yaml", *words]), error.value


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_an_untidy_file_reads_like_a_clean_one(tmp_path, encoding):
    untidy = "Run_Dir: läufe/狼人\r\n\r\nALGORITHM:\r\n\tLearning_Rate: 1e-6\r\n\tgroup_size: '4'\r\n"
    untidy += 'rules:\r\n\tplayers: "7"\r\n\tSpeech: Claims\r\n'
    (path := tmp_path / "réglages 设置.yaml").write_bytes(untidy.encode(encoding))
    config = load_config(path)
    assert (config.run_dir, config.algorithm.learning_rate, config.algorithm.group_size) == ("läufe/狼人", 1e-6, 4)
    assert (config.game_rules.players, config.game_rules.speech) == (7, "claims")


def test_numbers_are_decimal_and_names_keep_their_text(tmp_path):
    text = "run_dir: 1.10\nseed: 010\nmodel: {path: 2026_12}\nopponents:\n  mix: {Past: 1}\n"
    (path := tmp_path / "mine.yaml").write_text(text + "  curriculum: [{Mix: Bluff, Until_Win_Rate: 0.5}]")
    config = load_config(path, ["algorithm.total_steps=0100", "opponents.mix.hf:Qwen/Qwen2.5=2"])
    assert (config.run_dir, config.model.path, config.seed, config.last_step) == ("1.10", "2026_12", 10, 100)
    assert config.opponents.mix == {"past": 1, "hf:Qwen/Qwen2.5": 2}
    assert config.opponents.curriculum[0].mix == {"bluff": 1}


def test_outside_the_checkout_the_shipped_configs_and_seeds_are_found_with_one_notice(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        plan = Plan.of(load_config("configs/config.yaml"))
    assert plan.config == load_config(ROOT / "configs/config.yaml") and plan.train_deals
    assert (caplog.text.count("There is no data"), caplog.text.count("There is no configs")) == (1, 1)


def test_a_bad_override_is_blamed_on_the_command_line():
    with pytest.raises(BadInput, match=r"the command line: algorithm\.batch_size"):
        load_config(ROOT / "configs/config.yaml", ["algorithm.batch_size=many"])
    with pytest.raises(BadInput, match="An override looks like"):
        load_config(None, ["batch_size"])


def test_overrides_beat_variables_which_beat_the_file(monkeypatch, tmp_path):
    monkeypatch.setenv("TRINITY_MODEL_PATH", "from/variable")
    monkeypatch.setenv("TRINITY_AUXILIARY_MODEL_PATH", "other/variable")
    monkeypatch.setenv("TRINITY_CHECKPOINT_ROOT_DIR", str(tmp_path))
    config = load_config(ROOT / "configs/config.yaml", ["auxiliary_model.path=random", "algorithm.learning_rate=1e-6"])
    assert (config.model.path, config.auxiliary_model.path) == ("from/variable", "random")
    assert config.run_dir == str(tmp_path / "runs/quickstart")
    assert config.algorithm.learning_rate == 1e-6


@pytest.mark.parametrize(
    ("target", "roles"),
    [
        ("town", {"detective", "villager"}),
        ("good_guy", {"detective", "villager"}),
        ("Mafia", {"mafia"}),
        ("werewolf", {"mafia"}),
        ("[detective]", {"detective"}),
        ("both", {"mafia", "detective", "villager"}),
    ],
)
def test_the_trainable_target_picks_roles(target, roles):
    assert load_config(None, [f"workflow_args.trainable_target={target}"]).trainable_roles == roles


@pytest.mark.parametrize(
    "name",
    ["config", "learn_town_silent", "learn_town", "learn_werewolf", "learn_words", "learn_listener", "learn_mafia"],
)
def test_these_recipes_learn_from_wins_alone(name):
    config = load_config(ROOT / f"configs/{name}.yaml", ["model.path=HuggingFaceTB/SmolLM2-135M-Instruct"])
    assert (config.warm_start, config.algorithm.listening_coefficient, config.reward.judges) == (None, 0, {"win": 1})


@pytest.mark.parametrize(
    ("override", "controls"), [("warm_start.steps=10", ("coordinated", "bluff")), ("warm_start.player=reveal", ())]
)
def test_a_warm_start_that_names_no_teacher_copies_the_usual_scripts(override, controls):
    assert Plan.of(load_config(ROOT / "configs/config.yaml", [override])).config.warm_start.control == controls


def test_every_setting_is_documented():
    docs = (ROOT / "docs/settings.md").read_text() + (ROOT / "docs/games.md").read_text()
    names = list(setting_names())
    leaves = [name for name in names if not any(other.startswith(f"{name}.") for other in names)]
    assert [name for name in leaves if not re.search(f"`({name}|{name.removeprefix('auxiliary_')})`", docs)] == []


def test_a_file_lies_over_the_file_that_it_extends(tmp_path):
    (tmp_path / "base.yaml").write_text("extends: learn_mafia.yaml\nseed: 3\nevaluation: {controls: [blind]}\n")
    (tmp_path / "mine.yaml").write_text("extends: base.yaml\nalgorithm: {batch_size: 5}\nlora: null\n")
    arguments = ["seed=3", "evaluation.controls=[blind]", "algorithm.batch_size=5", "lora=null"]
    config = load_config(tmp_path / "mine.yaml")
    assert config == load_config("configs/learn_mafia.yaml", arguments)
    assert "extends" not in dump_config(config)


@pytest.mark.parametrize(
    ("mine", "base", "message"),
    [
        ("extends: base.yaml", "seed: 1\nalgorithm:\n  batch_size: many", r"base.yaml, line 3: algorithm.batch_size"),
        ("extends: base.yaml\nseed: many", "seed: 1", r"mine.yaml, line 2: seed"),
        ("extends: base.yaml", "extends: mine.yaml", "these files extend each other"),
        ("extends: absent.yaml", "seed: 1", "mine.yaml, line 1: extends: there is no file 'absent.yaml'"),
        *(
            (f'extends: "{name}"', "seed: 1", "mine.yaml, line 1: extends: there is no file")
            for name in (".", "~nobody-at-all/a", "a\\0b", "a" * 300, "base.yaml/a", "configs/" + "a" * 300)
        ),
        ("extends: [base.yaml]", "seed: 1", "the path of one config file"),
    ],
)
def test_a_fault_in_an_extended_file_is_put_at_its_own_line(tmp_path, mine, base, message):
    (tmp_path / "mine.yaml").write_text(mine)
    (tmp_path / "base.yaml").write_text(base)
    with pytest.raises(BadInput, match=message):
        load_config(tmp_path / "mine.yaml")


def test_a_prompt_files_version_may_be_quoted(tmp_path):
    (tmp_path / "prompts").write_text('version: "1"\nask.vote: "Who?"\n')
    assert load_config(None, [f"workflow_args.prompt_file={tmp_path}/prompts"]).workflow_args.phrases == {
        "ask.vote": "Who?"
    }


@pytest.mark.parametrize(
    ("key", "words"),
    [
        ("algoritm.total_steps", "mean 'algorithm.total_steps'"),
        ("algorithm.learning_rat", "mean 'algorithm.learning_rate'"),
        ("algorithm.epochs", "Choose from: algorithm.group_size"),
        ("model.min_length", "Choose from: model.temperature"),
        ("temperature", "mean 'model.temperature' or 'auxiliary_model.temperature'"),
    ],
)
def test_a_suggestion_is_a_related_key_or_the_list(key, words):
    with pytest.raises(BadInput, match=words):
        load_config(None, [f"{key}=1"])


@pytest.mark.parametrize(
    ("text", "arguments", "idle"),
    [
        ("algorithm: {loss: gspo, clip_high: 0.0004}", [], ["algorithm.loss", "algorithm.clip_high"]),
        ("algorithm: {loss: gspo, clip_high: 0.0004}", ["algorithm.updates_per_step=2"], []),
        ("algorithm: {loss: gspo, updates_per_step: 2, dual_clip: 2}", [], ["algorithm.dual_clip"]),
        ("algorithm: {loss: 'mine.py:loss', clip_low: 0.1}", [], []),
        ("opponents: {window_steps: 9}", [], ["opponents.window_steps"]),
        ("seed: 0", ["opponents.pool_size=9"], ["opponents.pool_size"]),
        ("opponents: {mix: past}", ["opponents.pool_size=9"], []),
        ("seed: 0", ["algorithm.entropy_on=choices"], ["algorithm.entropy_on"]),
        ("seed: 0", ["workflow_args.delegate=coordinated"], ["workflow_args.delegate"]),
        ("evaluation: {games: 0}", ["evaluation.opponents=bluff"], ["evaluation.opponents"]),
        ("cluster: {node_num: 2}", ["cluster.gpu_per_node=8"], ["cluster.gpu_per_node"]),
    ],
)
def test_a_setting_that_does_nothing_gets_a_notice(tmp_path, caplog, text, arguments, idle):
    (tmp_path / "mine.yaml").write_text(text)
    load_config(tmp_path / "mine.yaml", arguments)
    assert [message.partition(" has no effect")[0] for message in caplog.messages] == idle
