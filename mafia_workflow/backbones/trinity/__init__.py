"""The Trinity-RFT backbone: vLLM and verl on a cluster, or a Tinker service. It needs the `cluster` extra."""
