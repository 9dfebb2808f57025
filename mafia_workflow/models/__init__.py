"""What model seats run on: an in-process transformers model, or an OpenAI-compatible endpoint."""
