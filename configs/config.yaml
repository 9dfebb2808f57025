# A laptop run: SmolLM2-135M makes every Town decision in the four-player game, and learns from wins alone.
# docs/settings.md explains every key.
version: 1
backbone: local
run_dir: runs/quickstart
seed: 0

dataset:
  train: data/train.jsonl
  eval: data/eval.jsonl

workflow_args:
  preset: mini # For six players: mafia6
  trainable_target: town # For the other side: mafia
  # A model this small cannot follow a reply format, so it gets short prompts and picks among legal answers.
  prompt: compact
  answer: choice
  labels: relative
  prompt_file: configs/prompts/shortest.yaml

rules:
  discussion_rounds: 1
  speech: claims
  overpower: false

model:
  path: HuggingFaceTB/SmolLM2-135M-Instruct
  temperature: 2 # At 1, this model hardly ever tries an accusation.
  max_reply_tokens: 48

auxiliary_model:
  path: null # null is the model above, untrained. A control's name, such as random, also works.
  town: trusting # In its place when the Mafia is trained. The untrained model does not listen, so a lie would be wasted.

# No one habit beats all of these. A mimic is the model itself as the Mafia, shown a Villager's view, and an impostor
# is shown a Detective's. A framer names the Detective: it accuses, trusts or clears it. The framers come second,
# because Town must first learn to follow a report. `skeptic` is a Town, so it is met only when the Mafia is trained.
opponents:
  curriculum:
    - mix: {"mimic:self": 5, "impostor:self": 1, "impostor:trusting": 1, random: 3, auxiliary: 1, skeptic: 20}
      until_win_rate: 0.77
  mix: {"mimic:self": 2.2, random: 0.8, auxiliary: 0.4, framer: 1.4, framer_trusts: 2.7, framer_clears: 2.5, skeptic: 6}

# In most groups a stranger takes one of Town's roles. `trusting` knows only plain words, so a private code loses.
# `reveal` follows only a report, so a report earns more than "I suspect". Without the untrained partner, Town votes
# for whoever claims to be a Villager.
partners:
  mix: {self: 2.2, trusting: 5.3, reveal: 1, auxiliary: 1.5}

lora:
  rank: 8
  top_layers: 14

algorithm:
  estimator: expected
  group_size: 4
  batch_size: 16
  learning_rate: 1.0e-3
  # With an entropy bonus in its place, the Villagers drift into the Detective's words, and so does the mimic.
  # With a weaker term and that bonus, at temperature 1, every seat falls silent.
  kl_coefficient: 0.03
  total_steps: 60
  anneal_steps: 20
  save_interval_steps: 20
  eval_interval_steps: 30

evaluation:
  games: 100
  temperature: 0
  controls: [random, trusting]

local:
  concurrent_games: 256
  pass_tokens: 512
  cache_mb: 4096
  deterministic: false # The frozen layers then keep their cache from step to step.
