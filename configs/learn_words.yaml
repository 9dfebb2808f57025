# Wins alone teach Town to speak and listen, in Mini-Mafia against the frozen model. No script writes a word. See docs/results.md.
extends: bases/small_model.yaml
run_dir: runs/learn_words

dataset:
  # Each six rows hold the six speaking orders of the three roles. In an uneven batch, the votes chase whichever seat the Mafia had most.
  train: data/mini.jsonl

workflow_args:
  preset: mini
  trainable_target: town
  speech_tokens: 7
  phrases:
    compact.ask.speech: Who is the Mafia? # Every seat is asked this, whatever its role.
    compact.event.check_guilty: "{target} is the {killer}."

rules:
  speech: free

model:
  temperature: 0.6

auxiliary_model:
  temperature: 0.6

algorithm:
  group_size: 12
  batch_size: 6
  learning_rate: 2.0e-3
  entropy_coefficient: 0.1
  entropy_on: choices
  kl_coefficient: 0.02
  total_steps: 125
  anneal_steps: 85
  save_interval_steps: 25
  eval_interval_steps: 125

evaluation:
  games: 100
  controls: [private_vote]
