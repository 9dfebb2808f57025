# Compact prompts for a small model that answers by `choice` under `labels: relative`. They leave out the seat list,
# passes, ballots and lists of options, so that far more positions are the same prompt. The answer mask still offers
# every legal option.
version: 1
compact.seats: ""
compact.event.silence: ""
compact.event.ballots: ""
compact.event.runoff: ""
compact.event.draw: ""
compact.ask.kill: "Kill?"
compact.ask.check: "Check?"
compact.ask.vote: "Vote?"
compact.ask.runoff: "Vote?"
