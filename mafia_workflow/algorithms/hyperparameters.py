"""What a learner is told about one update. It is plain data, so the loop needs no PyTorch to make it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Hyperparameters:
    learning_rate: float
    # In a warm start, the loss is cross-entropy on the teacher's replies, and the rest do not apply.
    supervised: bool = False
    entropy_coefficient: float = 0.0
    listening_coefficient: float = 0.0
    kl_coefficient: float = 0.0
    clip_low: float = 0.2
    clip_high: float = 0.28
    dual_clip: float = 3.0
