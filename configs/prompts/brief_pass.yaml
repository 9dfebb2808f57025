# brief.yaml, with a speech question that names both things that a seat can do. Asked "Speak.", SmolLM2-135M never
# passes, so wins cannot teach it what silence is worth.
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
compact.ask.speech: "Pass or speak?"
