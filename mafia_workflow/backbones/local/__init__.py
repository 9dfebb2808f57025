"""The local backbone: Ray workers on transformers, and a LoRA learner."""
