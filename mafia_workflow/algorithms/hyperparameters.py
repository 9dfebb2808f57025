"""What a learner is told about one step. It is plain data, so the loop needs no PyTorch to make it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Hyperparameters:
    learning_rate: float
    # A built-in's name, or a user's function as a worker in any directory can find it.
    policy_loss: str = "ppo"
    policy_coefficient: float = 1.0
    entropy_coefficient: float = 0.0
    # Whether the entropy bonus leaves out tokens that were drawn from the whole vocabulary.
    entropy_on_choices_alone: bool = False
    listening_coefficient: float = 0.0
    kl_coefficient: float = 0.0
    clip_low: float = 0.2
    clip_high: float = 0.28
    dual_clip: float = 3.0
    # Whether to log the norm of each term's gradient. It takes one more pass for each term.
    measures_terms: bool = False
    # For such a pass, the term whose gradient is wanted.
    only_term: str | None = None
    # Whether to time the learner with and without `local.share_prefixes`, as `mafia check` does.
    times_both_passes: bool = False
