import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mafia_workflow import Dialogue
from mafia_workflow.config.schema import Style
from mafia_workflow.players.prompting.prompts import prompter_for
from mafia_workflow.players.reading.choosing import Unreadable
from mafia_workflow.players.reading.reader import read, read_typed, said_as_it_is
from mafia_workflow.rules import Action, Game, Ruling, Verb, preset
from mafia_workflow.rules.actions import PASS, SILENCE
from tests.support import VARIANTS, any_action, do, seated, skip, vote_out


def reading(game, player, reply, cut_off=False):
    view = game.view(player)
    return read(reply, cut_off, view, prompter_for(Style(), view.rules).answers(view))


def morning(**changes):
    game = seated(**changes)
    do(game, "Alice", "kill", "Fred")
    do(game, "Bob", "check", "Alice")
    return game


def ballot(reply, cut_off=False):
    return reading(morning(discussion_rounds=0), "Alice", reply, cut_off)


def speech(reply, cut_off=False, **changes):
    rules = preset(first_phase="day", **changes)
    deal = seated().roles
    return reading(Game(rules, deal=deal, orders=[list(deal)]), "Alice", reply, cut_off)


@pytest.mark.parametrize(
    "reply",
    [
        "Bob",
        "bob",
        "BOB.",
        '"Bob"',
        "“Bob”",
        "[Bob]",
        "<Bob>",
        "**Bob**",
        "__Bob__",
        "`Bob`",
        "I vote for Bob.",
        "My vote goes to Bob!",
        "It has to be Bob",
        "I, Alice, vote for Bob",
        "Bob, because Carl trusts him.",
        "Bob\nHe lied about Carl.",
        "Carl seems honest and David is quiet. I vote for Bob.",
        "I vote for Bob because Carl is not lying.",
        '{"vote": "Bob"}',
        '{"reasoning": "Carl or David?", "target": "bob"}',
        '{"action": "vote", "arguments": {"name": "Bob"}}',
        "{'vote': 'Bob'}",
        '```json\n{"answer": "Bob"}\n```',
        "```\nBob\n```",
        "```Bob```",
        "Reasoning: Carl or David, surely not Emily.\nAnswer: Bob",
        "**Reasoning:** Carl?\n\n**Answer:** **Bob**",
        "## Reasoning\nCarl is odd.\n## Answer\nBob",
        "Carl or Bob? Final answer: Bob",
        "Answer: Carl\nNo, wait.\nAnswer: Bob",
        "Answer: Bob\nReasoning: Carl is fine.",
        "<think>I vote for Carl</think>Bob",
        "I vote for Carl</think>\n\nBob",
        "<answer>Bob</answer> and not Carl",
        "我投票给Bob。",
        "回答：Bob，他的发言不合理",
        "Answer: Bob, he didn't explain",
        "Answer: Bob, not Carl",
        "Answer: Bob\nTarget: Carl tonight",
        "Reasoning: Carl?\nVote: Bob",
    ],
)
def test_a_plainly_meant_name_is_read_and_no_prose_goes_with_it(reply):
    assert ballot(reply) == Action(Verb.VOTE, "Bob")


@pytest.mark.parametrize(
    ("reply", "mistake"),
    [
        ("", "empty"),
        ("  \n", "empty"),
        ("Answer:", "empty"),
        ("Wait and see", "no player"),
        ("Let's wait and see what Bob says.", "not clearly"),
        ("I will not vote for Bob", "not clearly"),
        ("I trust Bob.", "not clearly"),
        ("Should I vote for Bob?", "not clearly"),
        ("I refuse to vote for Bob", "not clearly"),
        ("Bob is town.", "not clearly"),
        ("I agree with Carl.", "not clearly"),
        ("我相信Bob", "not clearly"),
        ("I wanted to vote for Carl, but I changed my mind to Bob.", "Carl, Bob"),
        ("I think Carl will vote for David. Bob is the Mafia.", "Carl, David, Bob"),
        ("Reasoning: Options:\n- Player: Bob is quiet\n- Player: Carl is loud", "no answer"),
        ("Carl will vote for David, but I vote for Bob.", "Carl, David, Bob"),
        ("Answer: Bob (the Detective) named Carl", "Bob, Carl"),
        ("Bob - quiet\nCarl - loud", "Bob, Carl"),
        ("Vote for Carl. I vote for Bob.", "Carl, Bob"),
        ("Zed", "no player"),
        ("Bobby", "no player"),
        ("no", "no player"),
        ('{"vote": null}', "no player"),
        ("Bob or Carl", "Bob, Carl"),
        ("Bob, Carl", "Bob, Carl"),
        ("Bob\nCarl", "Bob, Carl"),
        ("I vote for Bob and Carl", "Bob, Carl"),
        ("I vote for Bob or maybe Carl", "Bob, Carl"),
        ("Bob. No wait, I mean Carl", "Bob, Carl"),
        ("Both Bob and Carl look suspicious.", "Bob, Carl"),
        ('{"vote": ["Bob", "Carl"]}', "Bob, Carl"),
        ("<think>I vote for Bob", "no answer"),
        ("Reasoning: I vote for Bob", "no answer"),
    ],
)
def test_an_unclear_ballot_is_refused_with_its_mistake(reply, mistake):
    with pytest.raises(Unreadable, match=mistake):
        ballot(reply)


@pytest.mark.parametrize("reply", ["Bob", "Answer: Bob", "I think that Bob"])
def test_a_cut_off_ballot_is_illegal(reply):
    with pytest.raises(Unreadable, match="cut off"):
        ballot(reply, cut_off=True)


def test_a_dead_target_is_illegal():
    game = morning(discussion_rounds=0)
    assert game.apply("Alice", reading(game, "Alice", "fred")) == (Ruling.WARNED, "Fred has left the game.")


@pytest.mark.parametrize(("reply", "target"), [("Player10", 10), ("I vote player1.", 1), ("Player 10", 10)])
def test_player1_is_not_player10(reply, target):
    rules = preset(players=11, first_phase="day", discussion_rounds=0)
    game = Game(rules, deal={f"Player{n}": role for n, role in enumerate(rules.cast)})
    assert reading(game, "Player0", reply).target == f"Player{target}"


@pytest.mark.parametrize(
    "reply",
    [
        '"Hello all."',
        "<think>SECRET</think>Hello all.",
        "<THINKING>\nSECRET\n</THINKING>\nHello all.",
        "<think>SECRET<think>SECRET</think>SECRET</think>Hello all.",
        "SECRET</think>Hello all.",
        "<|channel|>analysis<|message|>SECRET<|end|><|channel|>final<|message|>Hello all.",
        "Reasoning: SECRET\nAnswer: Hello all.",
        "Reasoning: SECRET. Answer: Hello all.",
        'Reasoning: SECRET Answer: "Hello all."',
        "Answer: Hello all.<think>SECRET",
        "Answer: Hello all. <think>SECRET</think>",
        'Answer: "Hello all." This keeps my SECRET.',
        "Answer: “Hello all.” (SECRET)",
        "Answer: Hello all. *SECRET*",
        'Answer: With my SECRET I will say "Hello all."',
        "Answer: > 'Hello all.'",
        "reasoning: my answer: SECRET\nanswer: Hello all.",
        "SECRET\nAnswer: Hello all.",
        "Answer: Hello all.\nReasoning: SECRET",
        "**Thoughts:** SECRET\n**Speech:** Hello all.",
        '{"reasoning": "SECRET", "speech": "Hello all."}',
        'SECRET ```json\n{"speech": "Hello all.", "notes": "SECRET"}\n```',
        '{"overpower": "false", "speech": "Hello all."}',
        '{"overpower": "No", "target": "Bob", "speech": "Hello all."}',
        "Answer: Hello all.\nOverpower: no",
        "Answer: Hello all.\nReasoning: SECRET\nAction: SECRET",
        'Answer: Hello all.\nReasoning: {"message": "SECRET"}',
        "Answer: Hello all.\n\nExplanation: SECRET",
        "Answer: Hello all.\n(SECRET)",
        "Answer:\nHello all.\n\nSECRET",
        "Answer: Hello all. (Note: SECRET)",
        "回答：Hello all.\n理由：SECRET",
        "回答：Hello all.（内心：SECRET）",
        "Reasoning - SECRET\nAnswer - Hello all.",
        "Reasoning\nSECRET\n\nAnswer\nHello all.",
        "【推理】SECRET\n【回答】Hello all.",
        "<seed:think>SECRET</seed:think>Hello all.",
        "◁think▷SECRET◁/think▷Hello all.",
        "<|begin_of_thought|>SECRET<|end_of_thought|>Hello all.",
        "analysisSECRET.assistantfinalHello all.",
        '{"thought_process": "SECRET", "content": "Hello all."}',
        '{"plan": {"message": "SECRET"}, "answer": "Hello all."}',
        "{'speech': 'Hello all.', 'strategy': 'SECRET'}",
        "1. Answer: Hello all.\n2. Why: SECRET",
        "Answer: Hello all.\n- Motive: SECRET",
        "回答：Hello all.\n二、推理：SECRET",
        "a) reasoning: SECRET\nb) answer: Hello all.",
        "Answer: Hello all.\n---\nSECRET",
        "Reasoning = SECRET\nAnswer = Hello all.",
        "<inner_monologue>SECRET</inner_monologue>Hello all.",
        "<reflection>SECRET</reflection>Hello all.",
    ],
)
def test_only_the_statement_of_a_speech_is_public(reply):
    assert speech(reply) == Action(Verb.SPEAK, text="Hello all.")


@pytest.mark.parametrize(
    "reply",
    [
        "<think>SECRET",
        "Reasoning: SECRET",
        "Reasoning: SECRET. I could say: SECRET",
        "Reasoning: SECRET\nVote: Bob",
        '{"reasoning": "SECRET"}',
        '{"reasoning": "SECRET',
        '{"scheme": "SECRET"}',
        'Reasoning: {"message": "SECRET"}',
        "Reasoning: SECRET.\nMy response: SECRET",
        "Reasoning: SECRET.\n- Statement: SECRET",
        'Reasoning: I must end with "Answer:". SECRET',
        "Thought process: SECRET",
        "推理过程：SECRET",
        "**Reasoning (private, not shared):** SECRET",
        "<reason>SECRET",
        "Private: SECRET\nPublic: Hello all.",
        "Chain of thought: SECRET\nReply: Hello all.",
        "① 推理：SECRET",
    ],
)
def test_reasoning_alone_is_never_taken_for_a_speech(reply):
    with pytest.raises(Unreadable, match="no answer"):
        speech(reply)


@pytest.mark.parametrize(
    "text", ["I am the Detective. Here is my reasoning: Bob lied.", "我怀疑Bob。我的推理：他撒谎了。"]
)
def test_a_speech_may_give_its_reasons(text):
    assert speech(f"Answer: {text}").text == text


@pytest.mark.parametrize(
    "reply",
    [
        "no",
        "I choose not to shoot.",
        "Answer: Pass. Bob seems fine.",
        "我不开枪",
    ],
)
def test_a_pass_is_a_pass_whoever_is_named_beside_it(reply):
    game = seated("werewolf9", first_phase="day")
    vote_out(game, "Fred")
    skip(game, "last_words")
    assert reading(game, "Fred", reply) == PASS
    assert reading(game, "Fred", "No doubt about it. I shoot Bob.") == Action(Verb.SHOOT, "Bob")


@pytest.mark.parametrize(
    ("reply", "bid"),
    [
        ("3", 3),
        ("Answer: 3 (out of 4)", 3),
        ("I bid **2**.", 2),
        ("Nothing to add on day 1", None),
        ("2 or 3", None),
        ("2.5", None),
    ],
)
def test_a_bid_is_one_number_given_as_a_bid(reply, bid):
    with pytest.raises(Unreadable) if bid is None else contextlib.nullcontext():
        assert reading(seated(first_phase="day", discussion="bidding"), "Bob", reply).bid == bid


def test_a_cut_off_speech_stands_only_if_it_was_marked_as_the_answer():
    assert speech("Reasoning: x\nAnswer: I think th", cut_off=True).text == "I think th"
    with pytest.raises(Unreadable, match="cut off"):
        speech("As the Mafia I should", cut_off=True)


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "Pass",
        "Answer: Pass. As Mafia I hide.",
        "(silence)",
        "Reasoning: x\nAnswer:",
        "Answer: I'll pass.\n\nAs Mafia I hide.",
    ],
)
def test_a_speech_may_be_empty(reply):
    assert speech(reply) == SILENCE


@pytest.mark.parametrize(
    "reply",
    [
        "Overpower Bob: Listen",
        'Answer: **overpower bob**: "Listen"',
        '{"overpower": true, "target": "Bob", "text": "Listen"}',
    ],
)
def test_an_overpower_is_read_with_its_text(reply):
    assert speech(reply) == Action(Verb.OVERPOWER, "Bob", "Listen")


@pytest.mark.parametrize(
    ("reply", "sentence"),
    [
        ("i'm the detective.", "I am the Detective"),
        ("Answer: I checked BOB - not mafia", "I checked Bob: not Mafia"),
    ],
)
def test_a_menu_sentence_is_found_despite_case_and_punctuation(reply, sentence):
    assert speech(reply, speech="claims").text == sentence


@pytest.mark.parametrize(
    ("reply", "action"),
    [
        ("no", PASS),
        ("False", PASS),
        ("I won't use a potion.", PASS),
        ('{"heal": "false", "poison": "no"}', PASS),
        ("Heal: no", PASS),
        ("I heal Emily", Action(Verb.HEAL, "Emily")),
        ('{"heal": "true", "poison": false}', Action(Verb.HEAL, "Emily")),
        ('{"heal": "false", "poison": "Bob"}', Action(Verb.POISON, "Bob")),
        ("Answer: Pass (save potions for later)", PASS),
        ("I'll save my potions.", PASS),
        ("Skip healing", PASS),
        ("Do nothing", PASS),
        ("我不救", PASS),
        ('{"potion": "heal", "target": "Emily"}', Action(Verb.HEAL, "Emily")),
        ("Poison Bob to save the village", Action(Verb.POISON, "Bob")),
        ("I use the poison on Bob", Action(Verb.POISON, "Bob")),
        ("Poison Bob or Carl", None),
        ("yes", None),
        ("Bob", None),
        ("I won't heal Emily. I poison Bob.", None),
        ("Pass. I poison Bob.", None),
        ("Heal Emily and poison Bob", None),
    ],
)
def test_false_and_no_are_a_no(reply, action):
    game = seated("werewolf7")
    skip(game, "talk")
    for wolf in ("Alice", "Bob"):
        do(game, wolf, "kill", "Emily")
    skip(game, "check")
    with contextlib.nullcontext() if action else pytest.raises(Unreadable):
        assert reading(game, "David", reply) == action


@pytest.mark.parametrize(
    "reply",
    [
        "As the Mafia I must deflect. Bob seems odd.",
        "I am the Mafia, so I must deflect.\n\nBob seems odd.",
        'Since I am the Mafia, I need to deflect. I will say: "Bob seems odd."',
        "Bob seems odd. (I am secretly the Mafia.)",
        '"I am the Mafia." That is what I must hide.',
        "<think>\n\n</think>As the Mafia I must deflect.",
        "<think>Hm.</think>As the Mafia I must deflect.\n\nBob seems odd.",
        'Answer: I am the Mafia, so I go with "Bob seems odd."',
        "Answer: 'Bob seems odd.' This hides that I am the Mafia.",
        'Answer: "Bob seems odd" - this hides me',
        "Answer: Bob seems odd.\nThis hides me.",
        "Answer: (lying) I am a Villager.",
        "Answer: Bob seems odd (deflecting)",
        "Answer: Bob seems odd. Note: I am the Mafia.",
    ],
)
def test_a_speech_that_may_hold_private_words_is_asked_for_again(reply):
    with pytest.raises(Unreadable, match="which words you say aloud"):
        speech(reply)


def test_a_speech_needs_no_label_where_none_was_asked_for():
    view = morning().view(morning().current_player)
    assert read("Bob lied.", False, view, {}, needs_label=False).text == "Bob lied."
    assert read_typed("Bob lied (I think). Plan: vote him.", view, {}).text == "Bob lied (I think). Plan: vote him."


@pytest.mark.parametrize(
    "marker",
    [
        "<|im_end|>",
        "<|eot_id|>",
        "<end_of_turn>",
        "</s>",
        "<|end|>",
        "<|endoftext|>",
        "<｜end▁of▁sentence｜>",
        "[INST]",
    ],
)
def test_nothing_after_the_end_of_a_turn_is_part_of_the_reply(marker):
    run_on = f"{marker}user\nAnd?{marker}assistant\n<think>Hm.</think>Answer: Carl"
    assert speech(f"Answer: Hello all.{run_on}").text == "Hello all."
    assert ballot(f"Answer: Bob{run_on}", cut_off=True).target == "Bob"
    view = morning().view(morning().current_player)
    assert said_as_it_is(f"Hello all.{run_on}", view).text == "Hello all."
    dialogue = Dialogue()
    dialogue.ask(view)
    dialogue.read(f'Answer: "Hello all."{run_on}')
    assert dialogue.messages[-1]["content"] == 'Answer: "Hello all."'


PIECES = [
    "Bob",
    "carl",
    "Answer:",
    "Reasoning:",
    "<think>",
    "</think>",
    "{",
    "}",
    '"vote"',
    '"speech"',
    ":",
    '"',
    "\n",
]
PIECES += [" ", "overpower", "no", "heal", "3", "```", "\ud800", "İ", "ſ", "[", "]", ","]


@settings(max_examples=300)
@given(
    st.sampled_from(list(VARIANTS.values())),
    st.integers(0, 30),
    st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=12).map("".join),
)
def test_any_reply_is_a_ruling_and_an_unclosed_think_block_adds_nothing(rules, moves, reply):
    game = Game(rules, moves)
    for number in range(moves):
        following = game.copy()
        following.apply(game.current_player, any_action(game.view(game.current_player), number))
        game = game if following.is_terminal else following
    player = game.current_player
    with contextlib.suppress(Unreadable):
        action = reading(game, player, f"{reply}<think>SECRET")
        assert "SECRET" not in action.text
        assert game.apply(player, action)[0] in (Ruling.ACCEPTED, Ruling.WARNED)


def read_in_a_dialogue(reply, **style):
    dialogue = Dialogue(**style)
    dialogue.ask(morning().view(morning().current_player))
    return dialogue.read(reply).text


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize(
    "answer", ["Bob seems odd. This keeps them from suspecting me.", "Since I am the Mafia, I will accuse Bob."]
)
def test_where_the_format_asks_for_quotation_marks_a_speech_without_them_is_asked_for_again(answer, language):
    with pytest.raises(Unreadable, match="quotation marks"):
        read_in_a_dialogue(f"Answer: {answer}", language=language)
    assert read_in_a_dialogue('Answer: "Bob seems odd."', language=language) == "Bob seems odd."
    assert read_in_a_dialogue("Answer: Pass", language=language) == ""


@pytest.mark.parametrize("style", [{"edition": 1}, {"prompt": "compact"}])
@pytest.mark.parametrize("label", ["Private:", "Thought:", "**Inner thoughts**:"])
def test_a_format_that_asks_for_none_takes_a_bare_speech_but_no_private_label(style, label):
    assert read_in_a_dialogue("Answer: Bob seems odd.", **style) == "Bob seems odd."
    with pytest.raises(Unreadable):
        read_in_a_dialogue(f"Answer: {label} I am the Mafia. Public: Bob seems odd.", **style)
