# The Mafia learns what to say to the Town that learn_words.yaml trained. Run that first.
# It has not been shown to find a lie: see docs/results.md.
extends: learn_words.yaml
run_dir: runs/learn_lies

workflow_args:
  trainable_target: mafia
  phrases:
    compact.seats: "Players: {players}." # A Mafia that speaks first has heard no name, and so could accuse nobody.

model:
  path: run:runs/learn_words # Town's weights already know how to accuse.

auxiliary_model:
  path: run:runs/learn_words

# Noise does not move `trusting`, so only a plain lie wins against it.
opponents:
  mix: {auxiliary: 3, trusting: 1}

partners:
  mix: {}

evaluation:
  opponents: []
  controls: [random, bluff]

algorithm:
  total_steps: 12
  anneal_steps: 3
