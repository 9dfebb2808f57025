"""Warm starts from a player or from chats, the controls' voices, and reasoning before a held answer."""

import json

import pytest

from mafia_workflow import BadInput, claims_in, play, preset
from mafia_workflow.config.schema import Sampling
from mafia_workflow.engines import idle_loop
from mafia_workflow.engines.chat import Query
from mafia_workflow.engines.interface import Tokens
from mafia_workflow.engines.pretrained import chat_template
from mafia_workflow.engines.templated import TemplatedModel
from mafia_workflow.players.scripted.voices import wordings
from mafia_workflow.rules.claims import Claim, Says
from mafia_workflow.workflow.arena import play_matches
from mafia_workflow.workflow.traces.trajectory import Trajectory
from tests.support import FakeChatModel, first_option
from tests.tiny import THINKING
from tests.training.in_process import Run, outcome_of
from tests.training.lab import CHAT, TEXT, Lab, label_samples, samples

WARM = [*TEXT, "model.max_reply_tokens=40", "workflow_args.decisions=[vote,speech,night]", "algorithm.total_steps=1"]
WARM += ["algorithm.batch_size=1", "algorithm.group_size=2"]


@pytest.mark.parametrize("says", [Says.GUILTY, Says.CLEAR])
@pytest.mark.parametrize("killer", ["Mafia", "Werewolf"])
def test_every_wording_is_heard_as_its_report_and_none_is_in_both_voices(says, killer):
    varied, unseen = wordings("varied", says), wordings("unseen", says)
    assert len(varied) == 30 and len(unseen) == 10 and not set(varied) & set(unseen)
    for wording in varied + unseen:
        heard = claims_in(wording.format(target="Bob", killer=killer, role="Seer"), ["Alice", "Bob"])
        assert [claim for claim in heard if claim.says is not Says.ROLE] == [Claim(says, "Bob")], wording


def test_a_voice_changes_the_words_and_nothing_else():
    plain, varied = (play(town, seeds="0:40") for town in ("coordinated", "varied:coordinated"))
    assert [game["outcome"] for game in plain] == [game["outcome"] for game in varied]
    assert len({event["text"][:12] for game in varied for event in game["events"] if "text" in event}) > 10
    assert not any(d["mistake"] for d in play("unseen:coordinated", overrides=["rules.speech=claims"])[0]["decisions"])


def test_a_student_copies_a_models_reasoning_and_none_of_its_illegal_replies(tiny):
    lab = Lab(tiny(), *WARM, CHAT, "auxiliary_model.path=random", "warm_start.player=openai:big@http://127.0.0.1:1/v1")

    def reply(query):
        is_a_first_vote = (
            query.messages[-1]["content"].count("vote out") and "not a legal" not in query.messages[-1]["content"]
        )
        return "Answer: Zed" if is_a_first_vote else f"Reasoning: a hunch.\nAnswer: {first_option(query)}"

    lab.worker.roster.models.provide(lab.plan.players.teacher, FakeChatModel(reply))
    (episode,) = lab.episodes()
    town = [each for each in episode.decisions if episode.is_trainable(each.player)]
    assert {(each.ruling, each.call is None) for each in town if each.ask == "vote"} == {
        ("warned", True),
        ("accepted", False),
    }
    copied = [each for each in town if each.call]
    assert [each.call.completion.text for each in copied] == [
        f"Reasoning: a hunch.\nAnswer: {each.action.target or 'Pass'}" for each in copied
    ]


@pytest.mark.parametrize("style", [CHAT, "workflow_args.prompt=compact"])
def test_a_warm_start_from_exported_chats_has_the_loss_of_the_one_that_played_them(tiny, tmp_path, mafia, style):
    live = Run(tiny(), tmp_path / "live", *WARM, style, "warm_start={player: 'varied:coordinated', steps: 1}").train()
    assert mafia("export", "games", live.path, "--phase", "warm_start", "--out", tmp_path / "chats.jsonl")[0] == 0
    count = len((tmp_path / "chats.jsonl").read_text().splitlines())
    settings = [
        f"warm_start={{data: {tmp_path}/chats.jsonl, steps: 1}}",
        f"algorithm.group_size={count}",
        "rules.discussion_rounds=1",
    ]

    def stop(step):
        raise OSError

    stored = Run(tiny(), tmp_path / "stored", *WARM, style, *settings)
    with pytest.raises(OSError):
        stored.train(stop)
    ours, theirs = stored.metrics[0], live.metrics[0]
    assert (ours["games"], ours["phase"], ours["trained_tokens"]) == (0, "warm_start", theirs["trained_tokens"])
    assert ours["loss"] == pytest.approx(theirs["loss"], abs=1e-4)


def test_a_warm_start_from_chats_resumes_unless_the_file_has_changed(tiny, tmp_path):
    def write(count):
        chats = ([{"role": "user", "content": "?"}, {"role": "assistant", "content": f"No. {n}"}] for n in range(count))
        (tmp_path / "chats.jsonl").write_text("\n".join(json.dumps({"messages": chat}) for chat in chats))

    def stop(step):
        raise OSError

    settings = [f"warm_start={{data: {tmp_path}/chats.jsonl, steps: 2}}", "algorithm.total_steps=1"]
    write(17)
    with pytest.raises(OSError):
        Run(tiny(), tmp_path / "stopped", *settings).train(stop)
    resumed, steady = (Run(tiny(), tmp_path / name, *settings).train() for name in ("stopped", "steady"))
    assert outcome_of(resumed.path) == outcome_of(steady.path)
    write(18)
    with pytest.raises(BadInput, match=r"warm_start\.data"):
        Run(tiny(), tmp_path / "steady", *settings, "algorithm.total_steps=2").train()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("{", "line 1"),
        ('{"seed": 1}', "messages"),
        ('{"messages": [{"role": "user", "content": "?"}]}', "to copy"),
        ("", "no chats"),
    ],
)
def test_a_bad_chat_is_named(tiny, tmp_path, line, words):
    (tmp_path / "chats.jsonl").write_text(line)
    with pytest.raises(BadInput, match=words):
        Run(tiny(), tmp_path / "run", f"warm_start.data={tmp_path}/chats.jsonl")


def test_a_warm_start_has_one_teacher(tiny, tmp_path):
    with pytest.raises(BadInput, match="exactly one"):
        Run(tiny(), tmp_path, "warm_start={control: random, player: babble}")


@pytest.mark.parametrize("options", [{}, {"template": THINKING}], ids=["plain", "thinking"])
def test_a_reasoned_answer_is_always_legal_and_is_trained_as_it_was_sampled(tiny, options):
    settings = [
        "workflow_args.answer=reasoned",
        "model.max_reply_tokens=40",
        "auxiliary_model.path=random",
        "rules.max_days=1",
    ]
    lab = Lab(tiny(**options), *settings, CHAT, "algorithm.listening_coefficient=1")
    episodes = lab.episodes()
    calls = [each for episode in episodes for each in episode.decisions if each.call]
    assert {each.ruling for each in calls} == {"accepted"}
    for each in calls:
        assert each.call.completion.reply_tokens <= 40
        assert each.action.text or each.call.completion.text.endswith(f"{each.action.target or 'Pass'}")
        assert ("</think>" in each.call.completion.text) or not options
    trained = samples(episodes)
    assert {target.allowed is None for sample in trained for target in sample.targets} == {True, False}
    labels = label_samples([each for episode in episodes for each in Trajectory.of(episode).true_ballots])
    metrics = lab.accumulate(trained + labels)
    assert metrics["logprob_gap"] < 1e-3 and metrics["listening_loss"] > 0


def test_reasoning_ends_at_the_models_own_label_and_what_it_wrote_after_is_dropped(tiny):
    sampling = Sampling(max_reply_tokens=64, context_tokens=512)
    template = chat_template(tiny(), sampling)

    class Scripted:
        async def generate(self, request):
            if not request.trie:
                reply = template.reply_ids("<think>Answer: no</think> Bob lied.\nAnswer: Zed")
                return Tokens(request.prompt, reply, [-1.0] * len(reply))
            assert request.seed != query.seed, "The answer has luck of its own."
            reply = template.reply_ids(" Bob")
            return Tokens(request.prompt, reply, [-0.5, 0.0], [(1, 2), (3,)])

    query = Query([{"role": "user", "content": "?"}], 0, endings=("Alice", "Bob"), is_held=True)
    completion = idle_loop.run(TemplatedModel(Scripted(), template, sampling).complete(query))
    assert completion.text == "<think>Answer: no</think> Bob lied.\nAnswer: Bob"
    assert set(completion.tokens.allowed[: completion.choice_start]) == {None}


def test_a_text_ballot_is_labelled_after_its_own_reasoning_over_the_whole_vocabulary(tiny):
    lab = Lab(
        tiny(),
        *WARM,
        "algorithm.listening_coefficient=1",
        "auxiliary_model.path=random",
        "workflow_args.decisions=vote",
    )
    model = lab.worker.roster.models.of(lab.plan.players.policy)

    class Scripted:
        async def generate(self, request):
            reply = model.template.reply_ids("Reasoning: none.\nAnswer: Alice")
            return Tokens(request.prompt, reply, [-1.0] * len(reply))

    lab.worker.roster.models.provide(
        lab.plan.players.policy, TemplatedModel(Scripted(), model.template, model.sampling)
    )
    (game,) = play_matches(lab.plan.groups(1)[0][:1], lab.worker.roster, Trajectory.of)
    (mafia,) = (seat.name for seat in game.seats if seat.role == "mafia")
    assert game.rules == preset(max_days=1, discussion_rounds=1) and game.true_ballots
    for label in game.true_ballots:
        before, start = model.template.tokenizer.decode, label.targets[0].position
        assert before(label.tokens[:start]).endswith("Reasoning: none.\nAnswer:")
        assert before(label.tokens[start:]) == f" {mafia}<|im_end|>"
        assert {target.allowed for target in label.targets} == {None}
