"""Telling rounding from wrong weights, by the mean gap between the sampler's log-probabilities and the learner's."""

import math

from mafia_workflow.errors import RunFailed

# In nats a token. docs/gpu.md has the measurements behind both.
_ROUNDING_IN_BFLOAT16 = 0.15
_ROUNDING_IN_FLOAT32 = 1e-3


class GapCheck:
    def __init__(self, learner_is_float32: bool) -> None:
        self._learner_is_float32 = learner_is_float32
        self._limit = _ROUNDING_IN_BFLOAT16

    def check(self, gap: float) -> None:
        """Between a step's games and the weights that should have played them."""
        if gap > self._limit or math.isnan(gap):
            raise RunFailed(
                f"The sampler and the learner differ by {gap:.2g} nats a token, and rounding explains at most "
                f"{self._limit:g}. So the games were not played by the weights being trained, and this update is "
                "dropped. If a server samples, check that it has the same model, unquantised."
            )
        # A server does not say what it computes in. Agreement this close shows float32.
        if self._learner_is_float32 and gap < _ROUNDING_IN_FLOAT32 / 10:
            self._limit = _ROUNDING_IN_FLOAT32
