import pytest

from tests.tiny import build_name_sayer
from tests.training.loop_contract import GAME, SIZE, LoopContract


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return build_name_sayer(tmp_path_factory.mktemp("model"), players=5, architecture="qwen3")


@pytest.mark.slow
class TestOnTheLocalBackbone(LoopContract):
    @pytest.fixture(scope="class")
    @classmethod
    def command(cls, model):
        """The config that the cluster tests run on Trinity."""
        settings = [f"model.path={model}", "local.cache_mb=32", *GAME, *SIZE]
        return ["--config", "configs/cluster_1gpu.yaml", "--backbone", "local", *settings], {}
