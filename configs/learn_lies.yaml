# The Mafia learns to lie, in its own words, to the Town that learn_words.yaml trained. Run that first.
extends: learn_words.yaml
run_dir: runs/learn_lies

workflow_args:
  trainable_target: mafia
  labels: relative # With names, it favours some of them.
  phrases:
    compact.rules.win: "The {killer} wins unless it is voted out."
    # A Mafia that speaks first has heard no name, and so could accuse nobody.
    compact.seats: "Players: {players}."
    compact.event.death: "{target} died."

model:
  path: run:runs/learn_words

auxiliary_model:
  path: run:runs/learn_words

# This model hardly ever tries a lie, and wins alone teach it to list names. So it first copies its own impostor.
warm_start:
  player: impostor:run:runs/learn_words
  steps: 8
  learning_rate: 3.0e-3

opponents:
  mix: {}

partners:
  mix: {}

algorithm:
  batch_size: 10
  learning_rate: 1.0e-3
  total_steps: 37
  anneal_steps: 0
  save_interval_steps: 15
  eval_interval_steps: 37

evaluation:
  opponents: []
  controls: [random, bluff, framer]
