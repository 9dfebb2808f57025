"""vLLM's server as an engine. It runs in a process of its own, and only that process imports `mask_repair` and vLLM."""
