# One 80 GB card: Qwen3-4B learns Town in mafia6, in free speech. See docs/gpu.md.
# It is sized on paper, and has not been run on a GPU.
version: 1
backbone: local
run_dir: runs/gpu
seed: 0

dataset:
  train: data/train.jsonl
  eval: data/eval.jsonl

workflow_args:
  preset: mafia6
  trainable_target: town
  prompt: chat
  answer: text # With `reasoned`, every vote is legal, and algorithm.estimator can be `expected`.
  on_error: forfeit # An illegal turn is lost and penalised, and the game goes on.

rules:
  speech: free

model:
  path: Qwen/Qwen3-4B-Instruct-2507
  max_reply_tokens: 384
  context_tokens: 8192

# Town meets scripts that play to win, and its own disguises. Liars are few at first, or it would learn to trust nobody.
# When the Mafia is trained, it meets the frozen model alone, because none of the others plays Town.
opponents:
  curriculum:
    - mix: { "mimic:self": 4, auxiliary: 1, assassin: 4, bluff: 1 }
      until_win_rate: 0.6
  mix: { "mimic:self": 3, "impostor:self": 1, auxiliary: 1, assassin: 3, bluff: 0.5, counterclaim: 1, framer: 0.5 }

# A frozen model knows no private code. A script would not do: it hears only what our patterns recognise.
partners:
  mix: { self: 7, auxiliary: 3 }

lora:
  rank: 16

algorithm:
  # 128 games a step and this rate are a first guess, and are untried.
  group_size: 8
  batch_size: 16
  learning_rate: 4.0e-5
  kl_coefficient: 0.03
  total_steps: 200
  save_interval_steps: 25
  eval_interval_steps: 50
  length_normalisation: true

evaluation:
  games: 300

logging:
  games_per_step: 8

local:
  device: cuda
  # vLLM and the learner both stay on the card, and the next step's games fill the tail of this one's.
  overlap: true
  # It is halved until it fits.
  pass_tokens: 4096
  gradient_checkpointing: true
  # For when vLLM is not installed.
  cache_mb: 24576
