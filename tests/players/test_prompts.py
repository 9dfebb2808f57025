import re

import pytest

from mafia_workflow import Game
from mafia_workflow.config import dump_config, load_config
from mafia_workflow.config.schema import Style
from mafia_workflow.errors import BadInput
from mafia_workflow.players.prompting.phrasebook import built_in, fields_of
from mafia_workflow.players.prompting.prompts import prompter_for
from mafia_workflow.rules import Verb, chance, preset
from mafia_workflow.rules.settings import NAMES
from tests.support import VARIANTS, FakeChatModel, any_action, between, episodes, fake_player, seated

TELLTALES = {
    "scheduled": "speaks in turn",
    "open_floor": "3 credits",
    "bidding": "bid from 0 to 4",
}


@pytest.mark.parametrize("overpower", [True, False])
@pytest.mark.parametrize("discussion", TELLTALES)
def test_the_rules_text_matches_the_style_in_force(discussion, overpower):
    text = prompter_for(Style(), preset(discussion=discussion, overpower=overpower)).system
    assert [style for style, words in TELLTALES.items() if words in text] == [discussion]
    assert ("overpower" in text) is (overpower and discussion != "bidding")


def test_the_rules_text_follows_the_cast_and_the_settings():
    seven, nine = (prompter_for(Style(), preset(name)).system for name in ("werewolf7", "werewolf9"))
    assert all(words in seven for words in ("2 Werewolves", "may heal herself", "3 round", "stay secret"))
    assert all(words in nine for words in ("3 Werewolves", "may not heal herself", "2 round", "Hunter"))
    assert not any(word in seven for word in ("Hunter", "Detective", "Mafia", "runoff"))


@pytest.mark.parametrize("edition", [1, 2])
def test_chinese_has_every_english_phrase_with_the_same_fields(edition):
    english, chinese = built_in("en", edition), built_in("zh", edition)
    assert {key: fields_of(text) for key, text in english.items()} == {
        key: fields_of(text) for key, text in chinese.items() if not key.startswith("mistake.")
    }


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("prompt", ["chat", "compact"])
def test_a_chinese_game_has_no_english_but_names_even_in_its_warnings(variant, prompt):
    replies = [
        "",
        "Alice",
        "Bob和Carl",
        "跳过",
        "推理：嗯",
        "回答：我投票给David",
        "9",
        "救",
        "抢话Bob：我怀疑Carl",
        "不投Bob",
    ]
    spec, backend = fake_player(language="zh", prompt=prompt), FakeChatModel(lambda q: chance.pick(replies, q.seed))
    (episode,) = episodes([between(VARIANTS[variant], 0, spec, spec)], {spec: backend})
    text = " ".join(message["content"] for query in backend.queries for message in query.messages)
    assert set(re.findall("[A-Za-z]+", text)) <= {*NAMES, "X"}
    assert {decision.ruling for decision in episode.decisions} == {"accepted", "warned", "forfeited"}


def test_a_prompt_file_changes_its_phrases_and_is_saved_with_the_run(tmp_path):
    (tmp_path / "mine.yaml").write_text('ask.kill: "Pick your prey from {targets}."\n')
    settings = [
        f"workflow_args.prompt_file={tmp_path}/mine.yaml",
        "workflow_args.prompt=compact",
        "workflow_args.answer=choice",
    ]
    (tmp_path / "saved.yaml").write_text(dump_config(load_config(None, settings)))
    (tmp_path / "mine.yaml").unlink()
    view = seated().view("Alice")
    prompt = prompter_for(load_config(tmp_path / "saved.yaml").workflow_args.style, view.rules).recap(view, ())
    assert "You are Alice, Mafia.\nPick your prey from " in prompt


@pytest.mark.parametrize(
    ("phrases", "words"),
    [
        ({"ask.kil": "x"}, "'ask.kill'"),
        ({"ask.kill": "{roles}"}, "{targets}"),
        ({"ask.kill": "{targets.__class__}"}, "{targets}"),
        ({"ask.kill": "{"}, "literal brace"),
        ({"answer.poison": "Poison"}, "keep its fields"),
    ],
)
def test_a_phrase_that_cannot_work_is_refused(phrases, words):
    with pytest.raises(BadInput, match=re.escape(words)):
        prompter_for(Style(phrases=phrases), preset())


def questions(style, rules=VARIANTS["mafia6"]):
    """Each turn of a random game, with the message that asks it."""
    game, prompter = Game(rules, 0), prompter_for(style, rules)
    while player := game.current_player:
        view = game.view(player)
        yield view, prompter.update(view, len(view.events), ())
        game.apply(player, any_action(view, len(game.events)))


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_question_gives_the_seats_name_role_and_goal_and_ends_with_the_format(variant):
    for view, question in questions(Style(), VARIANTS[variant]):
        assert question.startswith(f"You are {view.player}, and your role is {view.role.title()}. You win ")
        assert ("when no" in question) == (view.role.side == "town")
        assert re.search(r"\nReasoning: .+\nAnswer: .+\Z", question)
        assert ("verpower" in question) == (view.turn.ask == "interrupt")


@pytest.mark.parametrize("prompt", ["chat", "compact"])
@pytest.mark.parametrize("language", ["en", "zh"])
def test_the_edition_does_not_change_a_choice_prompt(prompt, language):
    first, second = (Style(answer="choice", prompt=prompt, language=language, edition=n) for n in (1, 2))
    assert prompter_for(first, preset()).system == prompter_for(second, preset()).system
    assert [text for _, text in questions(first)] == [text for _, text in questions(second)]


def test_the_second_edition_mends_the_untrue_sentences():
    text = prompter_for(Style(), preset("werewolf7", kill_partner=True)).system
    assert "Only that line" not in text and "Town player" not in text and "even a Werewolf" in text


def test_phrases_written_for_the_first_edition_work_in_the_second():
    own = {"ask.may_overpower": "Or silence {targets}.", "rules.text": "Reply in JSON."}
    asked = [text for view, text in questions(Style(phrases=own)) if view.turn.targets(Verb.OVERPOWER)]
    assert asked and all("Or silence " in text and "Answer:" not in text for text in asked)
