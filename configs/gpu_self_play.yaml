# One 80 GB card: Qwen3-4B learns both sides of mafia6 with one adapter, in free speech. See docs/gpu.md.
# It is untried: it is sized on paper, and no model has been shown to learn from it.
extends: gpu.yaml
run_dir: runs/gpu_self_play

workflow_args:
  trainable_target: both

# One adapter that meets only itself goes round in circles. Its past and the frozen model hold it steady.
opponents:
  mix: { self: 4, past: 3, auxiliary: 2, assassin: 0.5, counterclaim: 0.5 }
  pool_size: 2 # vLLM holds four adapters at once, and under overlap the policy takes two.
