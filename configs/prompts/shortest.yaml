# The default run's prompts. They leave out most of the rules, so that a step is quick. A check and a vote use the
# same words, which helps a model this small to copy a name from one to the other. A clear has a word of its own,
# because this model takes thousands of games to tell "not Mafia" from "Mafia".
version: 1
compact.rules.win: "Town wins by voting out the {killers}."
compact.rules.kill: ""
compact.rules.detective: ""
compact.rules.fixed_night: ""
compact.rules.fixed_check: ""
compact.rules.scheduled: ""
compact.rules.vote: ""
compact.seats: ""
compact.event.check_guilty: "{target} is the {killer}."
compact.event.check_clear: "{target} is innocent."
compact.claim.clear: "I checked {target}: innocent"
compact.event.silence: ""
compact.event.ballots: ""
compact.event.runoff: ""
compact.event.draw: ""
compact.ask.kill: "Kill?"
compact.ask.check: "Check?"
compact.ask.vote: "Who is the {killer}?"
compact.ask.runoff: "Who is the {killer}?"
