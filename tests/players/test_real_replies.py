"""One small case for each kind of misreading and mishearing that was found in public game logs."""

import json
from pathlib import Path

import pytest

from mafia_workflow import claims_in
from mafia_workflow.players.reading.choosing import Unreadable
from mafia_workflow.rules import Ask, Game, Role, Verb, preset
from mafia_workflow.rules.actions import PASS
from mafia_workflow.rules.claims import menu
from mafia_workflow.rules.settings import NAMES
from tests.players.test_reader import reading

ROLES = {"vote": Role.VILLAGER, "speech": Role.VILLAGER, "kill": Role.WEREWOLF, "potion": Role.WITCH}
ROLES |= {"protect": Role.DOCTOR}
# These have a label, and do not open with their move.
LOOSE_ANSWERS = ("Answer: I withdraw my vote for Bob", "回答：想来想去，我决定弃票。")


def cases(name):
    return [json.loads(line) for line in (Path(__file__).parent / "cases" / name).read_text("utf-8").splitlines()]


def freds_turn(ask, abstain):
    """The Witch's victim is Emily."""
    first_phase = "day" if ask in ("vote", "speech") else "night"
    rules = preset("werewolf7", mafia=1, doctor=True, abstain=abstain, first_phase=first_phase)
    others = list(rules.cast)
    others.remove(ROLES[ask])
    game = Game(rules, deal=dict(zip(NAMES, [*others[:5], ROLES[ask], *others[5:]], strict=False)))
    while "Fred" not in game.requests or game.requests["Fred"].ask != ask:
        name = game.current_player
        request = game.requests[name]
        wanted = "Emily" if request.ask is Ask.KILL else "Alice"
        game.apply(name, next((each for each in request.options if each.target == wanted), request.options[0]))
    return game


def meaning(ask, reply, abstain=False):
    try:
        action = reading(freds_turn(ask, abstain), "Fred", reply)
    except Unreadable:
        return "retry"
    if action == PASS:
        return "pass"
    return {Verb.SPEAK: action.text, Verb.HEAL: "heal", Verb.POISON: f"poison {action.target}"}.get(
        action.verb, action.target
    )


@pytest.mark.parametrize("case", cases("replies.jsonl"), ids=lambda case: ascii(case["reply"][:40]))
def test_a_reply_is_read_for_what_it_means_or_is_asked_for_again(case):
    has_label = any(label in case["reply"].lower() for label in ("answer:", "回答："))
    read = meaning(case["ask"], case["reply"], case.get("abstain", False))
    is_loose = not has_label or case["reply"] in LOOSE_ANSWERS
    assert read in ({case["means"], "retry"} if is_loose else {case["means"]})
    if not has_label and "\n" not in case["reply"]:
        assert meaning(case["ask"], f"Answer: {case['reply']}", case.get("abstain", False)) in (case["means"], "retry")


@pytest.mark.parametrize(
    ("ask", "reply", "means"),
    [
        ("vote", "Answer: Bob is the most suspicious.", "retry"),
        ("vote", "Answer: Bob seems suspicious. However, Carl is the one I am voting for.", "retry"),
        ("vote", "Answer: Bob is suspicious. Carl is the Mafia.", "retry"),
        ("vote", "Answer: I'm voting to eliminate Bob", "Bob"),
        ("vote", "Answer: I'd like to cast my vote for Bob.", "Bob"),
        ("vote", "Answer: Bob. He is sharper than Carl or David.", "Bob"),
        ("vote", "Answer: Bob (he lied about Carl)", "Bob"),
        ("vote", "Answer: Player Bob", "Bob"),
        ("vote", "Answer: My choice is Bob", "Bob"),
        ("vote", "回答：我投Bob一票", "Bob"),
        ("vote", "Answer: I'll pass this round.", "pass"),
        ("vote", "Answer: I vote for no one", "pass"),
        ("vote", "Answer: I won't vote for Bob", "retry"),
        ("vote", "Answer: Bob deserves to live", "retry"),
        ("vote", "Carl wants us to panic and vote for David.", "retry"),
        ("vote", "If he lies again, I will vote for Bob.", "retry"),
        ("vote", "Yesterday I voted for Bob.", "retry"),
        ("vote", "Vote for Carl: weak.\nVote for Bob: strong.", "retry"),
        ("protect", "回答：守护Bob", "Bob"),
        ("kill", "回答：今晚刀Bob", "Bob"),
        ("potion", "Answer: Use the healing potion on Emily", "heal"),
        ("potion", "回答：使用解药救Emily", "heal"),
        ("potion", "回答：不使用任何药水", "pass"),
        ("potion", "Answer: I will not use any potion tonight.", "pass"),
        ("speech", "Answer: I trust Bob.\nHidden agenda: I am the wolf.", "I trust Bob."),
        ("speech", "Answer: I trust Bob. (I am lying.)", "I trust Bob."),
        ("speech", 'Answer: "I trust Bob."\nThat keeps my cover.', "I trust Bob."),
        ("speech", "Answer: Pass\nAs the wolf I had better keep quiet.", ""),
        ("speech", "Answer: My results:\nBob: wolf\nCarl: clear", "My results: Bob: wolf Carl: clear"),
        ("speech", "**1. Reasoning:** I am the wolf.\n**2. Answer:** I trust Bob.", "I trust Bob."),
        ("speech", "Answer: I trust Bob.\nReasoning: I am the wolf.\nAnswer: hide it.", "retry"),
        ("speech", "Reasoning: I am the wolf. Final answer: keep it hidden.", "retry"),
        ("speech", "Answer: **Fred**: I doubt Bob.", "I doubt Bob."),
        ("speech", 'Answer: "Fred: I doubt Bob."', "I doubt Bob."),
        ("speech", "ANSWER: I trust Bob, REASONING: I am the wolf.", "I trust Bob"),
        ("speech", "Answer: I trust Bob [private: I am the wolf.]", "retry"),
        ("speech", "回答：我相信Bob（其实我是狼人）", "retry"),
        ("speech", "Answer: Bob (the Doctor) is honest.", "Bob (the Doctor) is honest."),
        ("speech", "Answer: My results:\n- Bob: wolf", "My results: - Bob: wolf"),
        ("speech", "Answer: Wait!\nBob is lying.", "retry"),
        ("protect", '{"player": "Fred", "answer": "Bob"}', "Bob"),
        ("protect", '{"player": "Bob"}', "Bob"),
    ],
)
def test_other_replies_of_the_same_kinds(ask, reply, means):
    assert meaning(ask, reply, abstain=True) == means


@pytest.mark.parametrize("ask", ["vote", "speech", "potion"])
@pytest.mark.parametrize("form", ["{}", "Answer: P{}", '{{"answer": {}}}', "{{'answer': 0x{}}}", '{{"target": [{}]}}'])
def test_a_number_of_5000_digits_chooses_nobody(ask, form):
    assert meaning(ask, form.format("9" * 5000)) not in NAMES


def heard(text):
    claims = [claim for claim in claims_in(text, list(NAMES[:6])) if claim.says != "suspect"]
    return sorted(claim.role or f"{claim.target} {claim.says}" for claim in claims)


@pytest.mark.parametrize("case", cases("claims.jsonl"), ids=lambda case: ascii(case["reply"][:40]))
def test_every_true_claim_is_heard_and_no_false_one(case):
    assert heard(case["reply"]) == sorted(case["means"])


@pytest.mark.parametrize(
    ("text", "claims"),
    [
        ("If I am the Mafia, why would I accuse Carl?", []),
        ("You think I'm a wolf, so I am a wolf?", []),
        ("Bob says, I am the Seer.", []),
        ("I am the Seer, according to Bob.", []),
        ("I'm the Mafia, says Bob, but he lies.", []),
        ("I am the Mafia. Just kidding.", []),
        ("I am the Mafia - that is a lie.", []),
        ("I am the Mafia in your dreams.", []),
        ("> I am the Mafia\nThat's what Bob said.", []),
        ("I am the Mafia, and I killed Bob.", ["mafia"]),
        ("I'm the Mafia, everyone. Vote for me.", ["mafia"]),
        ("Carl has claimed a check, but I'm the Detective.", ["detective"]),
        ("Suppose Bob is Town but I am the Detective.", []),
        ("I stand by my check. Emily is the Mafia.", ["Emily guilty"]),
        ("Going by my check, I believe Bob is the Mafia.", ["Bob guilty"]),
        ("I checked Emily, and I believe she is innocent.", ["Emily clear"]),
        ("My check failed, but I believe Bob is the Mafia.", []),
        ("Bob is the Mafia. My investigation proves it.", ["Bob guilty"]),
        ("Bob is the Mafia. My check shows nothing.", []),
        ("Bob is the Mafia, as I found out last night.", ["Bob guilty"]),
        ("I am the Seer, and I have proof Bob is a wolf.", ["Bob guilty", "seer"]),
        ("Bob, Carl is lying. I checked him and he's Mafia.", ["Carl guilty"]),
        ("As the Seer, Bob should tell us more.", []),
        ("I checked Bob and he is Mafia? No.", []),
        ("I am the Detective. Neither Bob nor Carl is Mafia.", ["detective"]),
        ("I am the Detective. Bob or Carl is Mafia.", ["detective"]),
        ("I am the Detective. Whoever defends Bob is Mafia.", ["detective"]),
        ("I am the Detective and I know Bob is Mafia.", ["Bob guilty", "detective"]),
        ("As Mafia, I would have killed Bob.", []),
        ("Suppose I checked Bob and he is Mafia.", []),
        ('"I am the Detective." "I checked Bob: Mafia."', ["Bob guilty", "detective"]),
        ("I'm the Seer and checked Bob, who is a werewolf.", ["Bob guilty", "seer"]),
        ("Last night I checked Carl. He is not Mafia.", ["Carl clear"]),
        ("我昨晚查验了Bob，他是狼人。", ["Bob guilty"]),
        ("I checked Carl. The answer was very clear, he is a werewolf.", ["Carl guilty"]),
        ("I checked Carl and it is clear: he is Mafia.", ["Carl guilty"]),
        ("I checked Carl and he is clear.", ["Carl clear"]),
        ("Being the Seer, I'd have revealed by now.", []),
        ("As a Doctor I wouldn't protect Bob.", []),
        ("As the Seer, I'd like to report.", ["seer"]),
        ("I am the Seer. Carl revealed that Bob is a werewolf.", ["seer"]),
        ("I am the Seer. Carl admitted he is a villager.", ["seer"]),
        ("I am the Seer. Carl's check shows Bob is innocent.", ["seer"]),
        ("I am the Seer. Bob is innocent, according to Carl.", ["seer"]),
        ("Carl found out that Bob is Mafia.", []),
        ("I investigated you, Carl, and you're innocent.", ["Carl clear"]),
        ("I checked you and you are a werewolf, Carl.", ["Carl guilty"]),
        ("Bob, I checked Carl and you are Mafia.", []),
        ("I've discovered Carl is a werewolf!", ["Carl guilty"]),
        ("I never found out that Carl is Mafia.", []),
        ("I inspected Bob, revealing him to be innocent.", ["Bob clear"]),
        ("Bob, as the real Seer, I know better.", ["seer"]),
        ("The Detective is me.", ["detective"]),
        ("Who is the Seer? I am.", ["seer"]),
        ("The Mafia? Not me.", []),
        ("The Mafia? Me?", []),
        ("You think the Mafia is me.", []),
    ],
)
def test_other_claims_of_the_same_kinds(text, claims):
    assert heard(text) == claims


@pytest.mark.parametrize("name", ["mafia6", "werewolf9"])
def test_each_sentence_of_the_menu_is_heard_as_its_claim(name):
    for sentence, claim in menu(preset(name, doctor=True), NAMES[:6], NAMES[:6], None).items():
        assert claims_in(sentence, NAMES[:6]) == (() if claim.says == "trust" else (claim,))


@pytest.mark.parametrize(
    ("ask", "reply", "means"),
    [
        ("vote", "I vote for Bob.\n**Answer:**", "Bob"),
        ("vote", "Answer: Bob\n\nAnswer:", "Bob"),
        ("vote", "Reasoning: I could vote for Bob.\nAnswer:", "retry"),
        ("vote", "Answer: Fred casts his vote for Bob.", "Bob"),
        ("vote", "Answer: Fred will vote for Bob", "Bob"),
        ("vote", "回答：Fred投票给Bob", "Bob"),
        ("vote", "Answer: Carl votes out Bob.", "retry"),
        ("kill", "Answer: Fred chooses to kill Bob.", "Bob"),
        ("potion", "Answer: Fred poisons Bob.", "poison Bob"),
        ("vote", 'Answer: Fred: "I\'ll vote out Bob for now, but remaining cautious."', "Bob"),
        ("vote", 'Answer: Fred says, "I vote for Bob."', "Bob"),
        ("vote", "Answer: I'll vote to remove Bob. He could be signalling to the Town.", "Bob"),
        ("vote", "Answer: I won't vote to remove Bob.", "retry"),
        ("vote", "Answer: Bob, but I'm keeping an open mind.", "Bob"),
        ("vote", "Answer: I'm voting Bob to see if that tells us more.", "Bob"),
        ("vote", "Answer: Bob, though Carl is worse.", "retry"),
        ("speech", "Speech: Good morning.\nAnswer:", "retry"),
        ("speech", "我是狼人。\n回答：", "retry"),
        ("speech", 'As a wolf I must blend in.\n\n"Good morning."', "retry"),
        ("speech", 'As a wolf I must blend in.\nSo I say: "Good morning."', "retry"),
        ("speech", "As a wolf I had better keep quiet.\n\nPass", "retry"),
        ("speech", "I am a wolf, so I act. **Overpower David:** Hello.", "retry"),
        ("speech", "Answer: Overpower is a poor move.", "Overpower is a poor move."),
        ("speech", 'Answer: I will calmly say to the group: "Good morning."', "Good morning."),
        ("speech", 'Answer: Fred stands up and says, "Good morning."', "Good morning."),
        ("speech", 'Answer: "Good morning," Fred says.', "Good morning"),
        ("speech", "回答：我说：“早上好。”", "早上好。"),
        ("speech", 'Answer: I heard Bob say, "Good morning."', 'I heard Bob say, "Good morning."'),
        ("speech", 'Answer: I did not say "Bob lies"', 'I did not say "Bob lies"'),
        ("speech", "Answer: Fred stays silent.", ""),
        ("speech", "**Answer: Good morning.**", "Good morning."),
        ("speech", 'Answer: *"Good morning."*\nThat hides my role.', "Good morning."),
        ("speech", "<|channel>thought\nI am a wolf.", "retry"),
        ("speech", "<|START_THINKING|>I am a wolf.<|END_THINKING|>Good morning.", "Good morning."),
        ("speech", "Reasoning: as a wolf I must keep the Answer: line calm, since I killed Emily.", "retry"),
        ("speech", "推理：我是狼人，所以我的回答：要隐藏身份。\n发言：早上好。", "早上好。"),
    ],
)
def test_what_a_model_puts_around_its_move_is_not_part_of_it(ask, reply, means):
    assert meaning(ask, reply) == means


def test_a_quotation_that_was_cut_off_loses_its_opening_mark():
    assert reading(freds_turn("speech", False), "Fred", 'Answer: "I think th', cut_off=True).text == "I think th"
