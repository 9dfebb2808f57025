"""Chat files as people have them."""

import hashlib
import json
import tracemalloc

import pytest

from mafia_workflow import BadInput, Config
from mafia_workflow.check.chats import with_fitting_chats
from mafia_workflow.training.chats import Chats
from tests.tiny import CHAT
from tests.training.in_process import Run

ALTERNATING = (
    "{% for m in messages %}{% if m.role != ['user', 'assistant'][loop.index0 % 2] %}"
    "{{ raise_exception('turns must alternate') }}{% endif %}{% endfor %}"
) + CHAT


def turn(role, content, **fields):
    return {"role": role, "content": content, **fields}


PLAIN = [turn("system", "Be brief."), turn("user", "Who?"), turn("assistant", "Bob")]


@pytest.fixture
def run_on(tiny, tmp_path):
    def run(*rows, settings=(), **model):
        (tmp_path / "chats.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        warm_start = f"warm_start={{data: {tmp_path}/chats.jsonl, steps: 2}}"
        return Run(tiny(**model), tmp_path / "run", warm_start, "algorithm.total_steps=1", *settings)

    return run


def first_sample(run):
    chats = with_fitting_chats(run.plan).chats
    sample = chats.samples(1)[0]
    copied = [sample.tokens[target.position] for target in sample.targets]
    return chats.template.tokenizer.decode(sample.tokens), chats.template.tokenizer.decode(copied)


@pytest.mark.parametrize(
    "row",
    [
        {"system": "Be brief.", "messages": PLAIN[1:]},
        {"messages": [turn(each["role"], [{"type": "text", "text": each["content"]}]) for each in PLAIN]},
        {"system": "Be brief.", "conversations": [{"from": "human", "value": "Who?"}, {"from": "gpt", "value": "Bob"}]},
        {"messages": [each | {"tool_calls": None, "weight": None} for each in PLAIN]},
    ],
    ids=["system", "parts", "sharegpt", "nulls"],
)
def test_other_layouts_are_the_same_chat(run_on, row):
    assert first_sample(run_on(row)) == first_sample(run_on({"messages": PLAIN}))


@pytest.mark.parametrize("field", [{"weight": 0}, {"train": False}])
def test_a_turn_of_weight_0_is_read_and_not_copied(run_on, field):
    whole, copied = first_sample(run_on({"messages": [PLAIN[1], turn("assistant", "Wrong", **field), *PLAIN[1:]]}))
    assert ("Wrong" in whole, copied) == (True, "Bob<|im_end|>")


def test_a_reply_that_the_game_rejected_is_not_copied(run_on):
    messages = [PLAIN[1], turn("assistant", "Wrong"), *PLAIN[1:]]
    _, copied = first_sample(run_on({"messages": messages, "turns": [{"ruling": "warned"}, {"ruling": "accepted"}]}))
    assert copied == "Bob<|im_end|>"


@pytest.mark.parametrize("mark", [{"phase": "eval", "seed": 5}, {"phase": None, "seed": 1_000_001}])
def test_chats_of_held_out_games_are_never_copied(run_on, caplog, mark):
    held_out = {"messages": PLAIN, **mark}
    chats = run_on(held_out, {"messages": PLAIN, "seed": 7}).plan.chats
    assert [number for number, _ in chats.lines] == [2] and chats.seeds == {7}
    assert "1 chat(s)" in caplog.text
    with pytest.raises(BadInput, match="from held-out games"):
        run_on(held_out)


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        (turn("assistant", "", tool_calls=[{"name": "vote"}]), "tool calls"),
        (turn("assistant", "Bob", weight=0.5), "weight"),
        (turn("assistant", [{"type": "image_url", "image_url": "x"}]), "only parts of text"),
    ],
)
def test_what_cannot_be_copied_is_refused_by_its_line(run_on, last, cause):
    with pytest.raises(BadInput, match=f"line 2.*{cause}"):
        run_on({"messages": PLAIN}, {"messages": [*PLAIN[:2], last]})


def test_a_templates_objection_has_its_line_and_comes_before_any_step(run_on):
    run = run_on(*[{"messages": PLAIN[1:]}] * 99, {"messages": [PLAIN[1], *PLAIN[1:]]}, template=ALTERNATING)
    with pytest.raises(BadInput, match=r"line 100.*turns must alternate"):
        run.train()
    assert not run.path.exists()


def test_chats_beyond_the_models_own_limit_are_left_out_and_every_step_is_full(run_on, caplog):
    long = {"messages": [turn("user", "Who? " * 2000), PLAIN[2]]}
    run = run_on(*[long] * 30, {"messages": PLAIN}).train()
    assert "30 chat(s)" in caplog.text and "4,096 tokens" in caplog.text
    assert [line["trained_tokens"] for line in run.metrics[:2]] == [12 * 2] * 2


def test_reading_takes_little_more_memory_than_the_file_and_keeps_the_stored_digest(tmp_path):
    text = (json.dumps({"messages": [turn("user", "Who? " * 400), turn("assistant", "🙂")]}) + "\n") * 2000
    (tmp_path / "chats.jsonl").write_text(text, encoding="utf-8-sig", newline="\r\n")
    tracemalloc.start()
    chats = Chats.read(tmp_path / "chats.jsonl", Config())
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.5 * len(text)
    assert chats.digest == hashlib.sha256(text.encode()).hexdigest()
