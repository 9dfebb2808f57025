"""The adapter ranks that vLLM is built for."""

# What `--max-lora-rank` takes.
LORA_RANKS = (1, 8, 16, 32, 64, 128, 256, 320, 512)
