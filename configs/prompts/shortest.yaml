# The default run's prompts. They leave out most of the rules, so that a step is quick. A check and a vote use the
# same words, which helps a model this small to copy a name from one to the other. A clear has a verb of its own,
# before the name, because this model takes thousands of games to attend to a word that follows one.
# A report opens with "I have", which the untrained model tries in one speech of seven. It tries "I checked" in under
# one of a hundred, and then often settles on "I suspect".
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
compact.claim.guilty: "I have checked {target}: {killer}"
compact.claim.clear: "I cleared {target}"
compact.event.silence: ""
compact.event.ballots: ""
compact.event.runoff: ""
compact.event.draw: ""
compact.ask.kill: "Kill?"
compact.ask.check: "Check?"
compact.ask.vote: "Who is the {killer}?"
compact.ask.runoff: "Who is the {killer}?"
