"""Train language models to play Mafia and Werewolf with multi-step GRPO."""
