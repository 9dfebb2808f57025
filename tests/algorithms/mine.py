"""A user's own losses and estimators, sound and faulty."""

import sys

import numpy as np
import torch

calls = 0


def my_loss(batch):
    return -batch.advantages * batch.logprobs


def inspecting(batch):
    assert all(len(batch.games[batch.turns == turn].unique()) == 1 for turn in batch.turns.unique())
    lengths = torch.bincount(batch.turns)[batch.turns]
    loss = my_loss(batch)
    batch.entropy.detach().zero_()
    return {"loss": loss, "turn_length": lengths, "one": 1}


def faulty(fault):
    """It is sound in the first step."""

    def function(*given):
        global calls
        calls += 1
        if len(given) == 1:
            return my_loss(*given) if calls == 1 else fault(*given)
        return centred(*given) if calls <= 3 else fault(*given)

    return function


def centred(rewards, traces, side):
    counted = [reward for reward in rewards if reward is not None]
    if len(set(counted)) < 2:
        return [None] * len(rewards)
    return [None if reward is None else reward - np.mean(counted) for reward in rewards]


def last_vote(rewards, traces, side):
    return [{len(trace["decisions"]) - 1: torch.tensor(2.0)} for trace in traces]


averaged = faulty(lambda batch: my_loss(batch).mean())
nan = faulty(lambda batch: my_loss(batch) * float("nan"))
nan_gradient = faulty(lambda batch: (batch.logprobs - batch.old_logprobs).abs().sqrt())
detached = faulty(lambda batch: my_loss(batch).detach())
raising = faulty(lambda *_: 1 / 0)
exiting = faulty(lambda *_: sys.exit(0))
too_few = faulty(lambda rewards, *_: rewards[1:])
nan_advantages = faulty(lambda rewards, *_: np.full(len(rewards), np.nan))
strangers = faulty(lambda rewards, *_: [{10**6: 1.0}] * len(rewards))
