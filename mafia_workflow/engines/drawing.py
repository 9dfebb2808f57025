"""Drawing a token from its log-probabilities."""

from bisect import bisect_right

import numpy as np

from mafia_workflow.engines.interface import SamplingRequest
from mafia_workflow.rules import chance


def running_sum(logprobs: np.ndarray, top_p: float | None, top_k: int | None) -> np.ndarray:
    """The running sum of the probabilities that are left to draw from.

    As in vLLM, `top_k` cuts first, and `top_p` cuts what remains.
    """
    probabilities = np.exp(logprobs)
    if top_p or top_k:
        likeliest = np.argsort(-probabilities, kind="stable")[:top_k]
        mass = probabilities[likeliest].cumsum(dtype=np.float64)
        kept = likeliest[: 1 + np.searchsorted(mass, (top_p or 1.0) * mass[-1])]
        is_kept = np.zeros(len(probabilities), dtype=bool)
        is_kept[kept] = True
        probabilities = probabilities * is_kept
    return probabilities.cumsum(dtype=np.float64)


def chances_of_draw(request: SamplingRequest, logprobs: np.ndarray) -> np.ndarray:
    """The chance that each index has of being picked for this request. At temperature 0, one is certain."""
    top_k = request.top_k if request.temperature else 1
    cumulative = running_sum(logprobs, request.top_p, top_k)
    return np.diff(cumulative, prepend=0.0) / cumulative[-1]


def draw(request: SamplingRequest, place: int, cumulative: np.ndarray) -> int:
    """An index, from a `running_sum`. It is keyed, so the rest of the batch cannot move it."""
    return bisect_right(cumulative, chance.uniform(request.seed, place) * cumulative[-1])
