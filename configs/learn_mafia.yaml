# The model makes every Mafia decision, against `reveal` Town.
extends: bases/small_model.yaml
run_dir: runs/learn_mafia

workflow_args:
  trainable_target: mafia

auxiliary_model:
  path: reveal

algorithm:
  group_size: 8
  batch_size: 12
  learning_rate: 1.0e-3
  entropy_coefficient: 0.01
  total_steps: 40
  save_interval_steps: 20
  eval_interval_steps: 20

evaluation:
  games: 100
  controls: [random, babble, bluff]
