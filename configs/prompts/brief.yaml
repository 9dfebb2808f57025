# Compact prompts for a small model that answers by `choice` under `labels: relative`. They leave out the seat list,
# passes, ballots and lists of options, so that far more positions are the same prompt. The answer mask still offers
# every legal option.
version: 1
compact.rules.win: "Town wins by voting out the {killers}."
compact.rules.fixed_night: ""
compact.rules.fixed_check: ""
compact.rules.scheduled: ""
compact.rules.vote: ""
compact.seats: ""
compact.event.check_guilty: "{target} is the {killer}."
compact.event.silence: ""
compact.event.ballots: ""
compact.event.runoff: ""
compact.event.draw: ""
compact.ask.kill: "Kill?"
compact.ask.check: "Check?"
compact.ask.vote: "Who is the {killer}?"
compact.ask.runoff: "Who is the {killer}?"
