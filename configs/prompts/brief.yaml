# Phrases for a small model that answers by `choice` under `labels: relative`. They leave out the seat list, passes,
# ballots and lists of options, so that far more positions are the same prompt. The answer mask still offers every
# legal option.
version: 1
seats: ""
event.silence: ""
event.ballots: ""
event.runoff: ""
event.draw: ""
ask.kill: "Kill?"
ask.check: "Check?"
ask.vote: "Vote?"
ask.runoff: "Vote?"
