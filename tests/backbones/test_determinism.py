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
