"""Multi-step GRPO on whole games, and the backbones that run it."""
