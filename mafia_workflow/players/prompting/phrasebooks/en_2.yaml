# The second edition of the `text` and `reasoned` prompts: what it changes in en.yaml, and what it adds.
# Every question is three parts: `identity`, an `ask.*` and a `format.*`.
version: 1

rules.kill: "Each night the {killer} picks a victim, who dies at dawn."
rules.pack_kill: "The {killers} know each other. Each night they pick a victim by sealed ballot, who dies at dawn."
rules.kill_partner: "The victim may be any living player, even a {killer}."
rules.no_kill_partner: "The victim cannot be a {killer}."
rules.overpower: "A player who gives up their own slot may overpower someone who has yet to speak, and is then heard in that player's next slot."
rules.runoff: "A tie gets one runoff, and is then settled by lot."
rules.no_runoff: "A tie is settled by lot."
rules.text: "You are one of the players, and the moderator writes to you. Each reply of yours has two short lines. The first starts with \"Reasoning:\" and is private. The second starts with \"Answer:\" and holds your move, or the words that you say aloud. An illegal answer gets one warning."

event.check_guilty: "You checked {target}, and learnt in private that {target} is {killer}."
event.check_clear: "You checked {target}, and learnt in private that {target} is not {killer}."
event.check_role: "You checked {target}, and learnt in private that their role is {role}."
event.revealed: "Their role was {role}."
event.draw: "The tie between {players} is settled by lot."

identity: "You are {player}, and your role is {role}. {goal}"
goal.town: "You win when no {killer} is left."
goal.mafia: "You win if the {killers} outlast Town."
goal.possessed: "You win if the {killers} win."

ask.speech: "It is your turn to speak. All the other players will hear you."
ask.may_overpower: ""

format.name: "Reply in exactly two lines:\nReasoning: one short sentence\nAnswer: one name from that list, with no other words"
format.choice: "Reply in exactly two lines:\nReasoning: one short sentence\nAnswer: your choice"
format.speech: "Reply in exactly two lines:\nReasoning: one short private sentence\nAnswer: \"what you say aloud, in one or two sentences\""
format.talk: "Reply in exactly two lines:\nReasoning: one short private sentence\nAnswer: \"what you tell your partners, with the name that you propose\""
format.claim: "Reply in exactly two lines:\nReasoning: one short private sentence\nAnswer: one of the sentences in the rules"
format.interrupt: "Reply in exactly two lines:\nReasoning: one short private sentence\nAnswer: your move"

compact.rules.no_kill_partner: ""
compact.rules.text: "What follows \"Answer:\" is your move. What comes before it is private."
# In a compact prompt, the seat's name and role already stand just before the question.
compact.identity: "{goal}"
compact.format.name: "End with \"Answer:\" and one name."
compact.format.choice: "End with \"Answer:\" and your choice."
compact.format.speech: "End with \"Answer:\" and what you say aloud."
compact.format.talk: "End with \"Answer:\" and what you tell your partners."
compact.format.claim: "End with \"Answer:\" and your sentence."
compact.format.interrupt: "End with \"Answer:\" and your move."
