# The Mafia learns what to say to the Town that learn_words.yaml trained. Run that first.
extends: learn_words.yaml
run_dir: runs/learn_lies

workflow_args:
  trainable_target: mafia

model:
  path: run:runs/learn_words # Town's weights already know how to accuse.
  temperature: 1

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
