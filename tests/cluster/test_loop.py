"""The loop's own tests, on Trinity with a real vLLM and a real verl that share one "card"."""

import pytest

from tests.cluster.settings import ON_A_CPU
from tests.training.in_process import metrics_of
from tests.training.loop_contract import GAME, SIZE, LoopContract

pytestmark = pytest.mark.cluster


class TestOnTrinity(LoopContract):
    @pytest.fixture(scope="class")
    @classmethod
    def command(cls, model, cluster):
        return [*ON_A_CPU, f"model.path={model}", *GAME, *SIZE], cluster

    def test_the_rate_anneals_in_verl(self, run):
        rates = [line["trinity/actor/lr"] for line in metrics_of(run)]
        assert rates == pytest.approx([1e-4, 1e-2, 1e-2, 1e-2 * 2 / 3, 1e-2 / 3])

    def test_neither_a_checkpoint_nor_a_sync_writes_the_frozen_weights(self, run):
        assert list(run.rglob("optim_world_size_*")) and not list(run.rglob("model*"))
