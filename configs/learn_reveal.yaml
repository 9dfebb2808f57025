# The Detective's model decides only whether to say each result. `coordinated` does the rest. See docs/results.md.
extends: bases/small_model.yaml
run_dir: runs/learn_reveal

workflow_args:
  trainable_target: [detective]
  decisions: [reveal]
  delegate: coordinated

auxiliary_model:
  path: coordinated # The Villagers. As Mafia, it plays as `random`.

algorithm:
  group_size: 8
  batch_size: 16
  refill_groups: 16
  learning_rate: 1.0e-3
  entropy_coefficient: 0.01
  total_steps: 20
  save_interval_steps: 10
  eval_interval_steps: 10

evaluation:
  games: 300
  controls: [private_vote, coordinated]
