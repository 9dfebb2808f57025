"""The part of a run that a game or a step belongs to. Traces and metrics store it under `phase`."""

from enum import StrEnum


class RunPhase(StrEnum):
    WARM_START = "warm_start"
    TRAIN = "train"
    EVAL = "eval"
    PROBE = "probe"


HELD_OUT_PHASES = (RunPhase.EVAL, RunPhase.PROBE)
