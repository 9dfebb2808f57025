import random

import pytest
import torch

from tests.training.lab import Lab, samples


def test_the_gradient_is_the_same_to_the_last_bit_however_threads_are_timed(tiny):
    lab = Lab(tiny(hidden_size=256), "workflow_args.decisions=vote", "auxiliary_model.path=random")
    # Many targets on each row, so that threads add into the same place.
    shared = samples(lab.episodes()) * 40
    usual = torch.get_num_threads()
    torch.set_num_threads(8)
    try:
        gradients = [lab.gradient(shared) for _ in range(8)]
    finally:
        torch.set_num_threads(usual)
    assert all(torch.equal(gradients[0], gradient) for gradient in gradients)


def at_random(view):
    return random.choice(view.legal_actions)


@pytest.mark.parametrize(
    ("opponent", "says_so"), [("random", True), ("tests.backbones.test_determinism:at_random", False)]
)
def test_a_run_calls_itself_deterministic_only_if_all_its_code_is_ours(tiny, opponent, says_so):
    assert Lab(tiny(), f"auxiliary_model.path={opponent}").worker.start().is_deterministic is says_so
