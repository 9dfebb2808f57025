"""How today's loss differs from the one that an older checkpoint was trained with."""

from collections.abc import Iterator

from mafia_workflow.config import Config

# A checkpoint that notes none is of version 1.
LOSS_VERSION = 2


def corrections(config: Config) -> Iterator[str]:
    """Those that change a run with these settings."""
    algorithm = config.algorithm
    if algorithm.length_normalisation:
        yield "length_normalisation no longer shrinks the policy term against the others"
    if algorithm.listening_coefficient and config.model.temperature != 1:
        yield "the listening loss is at temperature 1, as beliefs are"
    if config.backbone == "trinity" or (config.local.overlap and config.local.engine != "vllm"):
        yield "importance weights correct for the sampler on every backbone"
