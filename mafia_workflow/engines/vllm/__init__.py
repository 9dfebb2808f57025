"""vLLM's server as an engine. Nothing here imports vLLM: it runs in a process of its own."""
