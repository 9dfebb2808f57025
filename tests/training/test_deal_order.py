"""The order in which a run meets its deals."""

from mafia_workflow.training.dataset import Deal, step_deals

DEALS = [Deal(seed, None) for seed in range(20)]


def epoch(number, run_seed):
    steps = range(4 * number + 1, 4 * number + 5)
    return [deal.seed for step in steps for deal in step_deals(DEALS, step, 5, run_seed)]


def test_each_run_seed_meets_every_row_once_in_an_order_of_its_own():
    assert sorted(epoch(0, 0)) == sorted(epoch(0, 1)) == epoch(0, None) == list(range(20))
    assert epoch(0, 0) != epoch(0, 1)


def test_later_epochs_share_no_game_between_replicates():
    assert len({*epoch(0, 0), *epoch(1, 0), *epoch(1, 1), *epoch(2, 0)}) == 80
