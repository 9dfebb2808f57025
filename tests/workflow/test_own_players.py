"""A user's own player, from the command line and from Python."""

import asyncio
import csv
import shutil
import sys

import pytest
from agentscope.agent import ReActAgent
from agentscope.formatter import OpenAIChatFormatter
from agentscope.message import Msg, TextBlock
from agentscope.model import ChatModelBase, ChatResponse

from mafia_workflow import Action, BadInput, Dialogue, RunFailed, evaluate, load_config, play, read_traces
from tests.support import seated
from tests.training.in_process import Run

MINE = """
from pathlib import Path
from mafia_workflow import Action

Path(__file__).with_name("imported").touch()

def first(view):
    return view.legal_actions[0]

class Counting:
    def __init__(self):
        self.turns = 0

    async def act(self, view):
        self.turns += 1
        return Action("speak", text=f"Turn {self.turns}") if view.request.ask == "speech" else first(view)

def broken(view):
    return 1 / 0

class Idle:
    pass
"""


@pytest.fixture
def mine(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(MINE)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "mine.py"


def first(view):
    return view.legal_actions[0]


def test_a_class_is_made_for_each_seat_and_a_role_may_have_its_own_player(mine, report):
    report(
        "play", "--town", "mine.py:Counting", "--mafia", "mine.py:first", "--role", "Detective=reveal", "--out", "games"
    )
    (trace,) = read_traces("games")
    assert {seat["role"]: seat["player"] for seat in trace["seats"]} == {
        "mafia": "mine.py:first",
        "detective": "reveal",
        "villager": "mine.py:Counting",
    }
    said = [event["text"] for event in trace["events"] if "text" in event]
    assert said.count("Turn 1") == said.count("Turn 2") >= 3


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--town", "mine.py:frist"], "no function or class 'frist'"),
        (["--town", "mine.py:Idle"], "is not a player"),
        (["--town", "yours.py:first"], "cannot be loaded"),
        (["--town", "hff:gpt2"], "hf:MODEL"),
        (["--role", "seer=random"], "no 'seer'"),
        (["--role", "detective"], "ROLE=PLAYER"),
        (["--role", "detective=bluff"], "does not play town"),
    ],
)
def test_a_wrong_player_is_named(mine, mafia, arguments, words):
    status, _, errors = mafia("play", *arguments)
    assert (status, words in errors) == (2, True), errors


def test_a_file_that_is_edited_between_two_calls_is_read_again(mine):
    play("mine.py:first")
    mine.write_text("def first(view): return 1 / 0")
    with pytest.raises(ZeroDivisionError):
        play("mine.py:first")


def test_their_exception_is_theirs_and_a_wrong_answer_is_named(mine):
    with pytest.raises(ZeroDivisionError) as error:
        play(mafia="mine.py:broken")
    assert error.traceback[-1].path == mine
    with pytest.raises(RuntimeError, match="raised SystemExit"):
        play(lambda view: sys.exit(0))
    for wrong in ("Bob", Action("dance"), Action("vote", ["Bob"])):
        with pytest.raises(RunFailed, match="must give an Action"):
            play(lambda view, wrong=wrong: wrong)


def test_its_games_are_never_reused_and_a_role_is_part_of_what_is_stored(mine, tiny):
    small = ["local.cache_mb=32", "workflow_args.answer=choice", "rules.discussion_rounds=0"]

    def reused(**players):
        return evaluate(f"hf:{tiny()}", seeds=[1, 2], controls=False, overrides=small, **players)["games_reused"]

    assert [reused(mafia="mine.py:first"), reused(mafia="mine.py:first"), reused(), reused()] == [0, 0, 0, 2]
    assert reused(roles={"detective": "reveal"}) == 0


def test_a_run_trains_against_it_and_nothing_that_opens_the_run_imports_it(mine, tiny, mafia, tmp_path):
    settings = [
        "opponents.mix=mine.py:first",
        "auxiliary_model.roles.detective=mine.py:first",
        "algorithm.total_steps=1",
    ]
    run = Run(tiny(), tmp_path / "run", *settings, "workflow_args.trainable_target=villager").train()
    seats = {(seat["role"], seat["player"]) for game in run.games for seat in game["seats"]}
    assert seats == {("mafia", "mine.py:first"), ("detective", "mine.py:first"), ("villager", "policy")}
    with pytest.raises(BadInput, match="that role is trained"):
        Run(tiny(), tmp_path / "other", *settings)
    # In another folder, the file has not been loaded yet.
    moved = shutil.copytree(
        tmp_path, tmp_path.with_name(f"{tmp_path.name}-moved"), ignore=shutil.ignore_patterns("imported")
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(moved)
        for command in (
            ["view", "run", "--out", "page"],
            ["play", "--town", "run:run", "local.cache_mb=32"],
            ["compare", "run", run.path],
        ):
            assert mafia(*command)[0] == 0
    assert not (moved / "imported").exists()


def test_a_run_that_goes_on_says_when_the_file_has_changed(mine, tiny, tmp_path, caplog):
    for steps, code in ((1, MINE), (2, MINE), (3, f"{MINE}# Edited.")):
        mine.write_text(code)
        Run(tiny(), tmp_path / "run", "opponents.mix=mine.py:first", f"algorithm.total_steps={steps}").train()
        assert ("mine.py:first has changed since" in caplog.text) == (steps == 3)


def test_python_gives_what_the_command_gives_even_where_a_loop_is_running(mine, report):
    async def notebook():
        return evaluate([first, "reveal"], "bluff", seeds="0:20", controls=False), play(first, seeds=[7, 3])

    result, traces = asyncio.run(notebook())
    players = ["--town", "mine.py:first", "--town", "reveal", "--mafia", "bluff", "--no-controls", "--seeds", "0:20"]
    theirs = report("eval", *players, "--games-csv", "games.csv", "--csv", "all.csv")
    assert [each["wins"] for each in result["results"]] == [each["wins"] for each in theirs["results"]]
    assert [trace["seed"] for trace in traces] == [7, 3]
    with mine.with_name("games.csv").open() as games, mine.with_name("all.csv").open() as metrics:
        rows, columns = list(csv.DictReader(games)), next(csv.reader(metrics))
    assert [int(row["won"]) for row in rows] == [row["won"] for row in result["games"]] and len(rows) == 40
    assert sum(int(row["won"]) for row in rows if row["player"] == "reveal") == theirs["results"][1]["wins"]
    assert len(columns) == 50


def test_two_objects_of_one_class_are_told_apart():
    class Nth:
        def __init__(self, n):
            self.act = lambda view: view.legal_actions[n]

    result = evaluate([Nth(0), Nth(-1)], seeds=range(5), controls=False, overrides="rules.overpower=false")
    assert [each["player"] for each in result["results"]] == ["Nth #1", "Nth #2"]


def test_an_agentscope_agent_is_seated_with_our_prompts_and_reader():
    class Stubborn(ChatModelBase):
        """It answers only once it has been warned."""

        async def __call__(self, messages, **_):
            question = messages[-1]["content"][0]["text"]
            choice = question.rpartition("Choose one: ")[2].split(",")[0].rstrip(".")
            text = f"Reasoning: a secret.\nAnswer: {choice}" if "not a legal" in question else "Hmm."
            return ChatResponse(content=[TextBlock(type="text", text=text)])

    class Agent:
        def __init__(self):
            self.agent = ReActAgent("me", "Play well.", Stubborn("stubborn", stream=False), OpenAIChatFormatter())
            self.agent.set_console_output_enabled(False)
            self.dialogue = Dialogue()

        async def act(self, view):
            reply = await self.agent(Msg("moderator", self.dialogue.ask(view), "user"))
            return self.dialogue.read(reply.get_text_content())

    (trace,) = play(mafia=Agent, overrides=["rules.discussion_rounds=0"])
    kills = [each["ruling"] for each in trace["decisions"] if each["ask"] == "kill"]
    assert kills[:2] == ["warned", "accepted"]


def test_a_dialogue_is_in_the_edition_of_the_default_settings():
    view = seated().view("Alice")
    assert Dialogue().ask(view) == Dialogue(edition=load_config().workflow_args.edition).ask(view)
    assert "Only that line is used" in Dialogue(edition=1).ask(view)
    with pytest.raises(BadInput, match="edition"):
        Dialogue(edition=3)
