# A first GPU hour: Qwen3-4B learns Town in Mini-Mafia, in free speech. See docs/gpu.md.
# A game has nine turns. It is sized on paper for 80 GB, and has not been run on a GPU.
version: 1
run_dir: runs/gpu_mini

workflow_args:
  preset: mini
  trainable_target: town
  answer: reasoned # The model reasons freely, and then its vote is held to the legal ones.
  on_error: forfeit # An illegal turn is lost and penalised, and the game goes on.

model:
  path: Qwen/Qwen3-4B-Instruct-2507
  max_reply_tokens: 192
  context_tokens: 3072

# A Mafia that talks as Town does, so that only listening wins.
opponents:
  mix: { "mimic:self": 3, "impostor:self": 1 }

# A frozen model knows no private code. A script would not do: it hears only what our patterns recognise.
partners:
  mix: { self: 7, auxiliary: 3 }

lora:
  rank: 16

algorithm:
  estimator: expected
  # 128 games a step and this rate are a first guess, and are untried.
  group_size: 8
  batch_size: 16
  learning_rate: 4.0e-5
  kl_coefficient: 0.03
  total_steps: 60
  save_interval_steps: 20
  eval_interval_steps: 20

evaluation:
  games: 300
  controls: [random, private_vote, reveal]

logging:
  games_per_step: 8

local:
  device: cuda
  overlap: true
  pass_tokens: 4096
  gradient_checkpointing: true
  cache_mb: 24576 # For when vLLM is not installed.
