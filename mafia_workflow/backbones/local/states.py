"""The policy's adapter and optimiser as plain data. They travel with each call, so any worker can take over."""

from dataclasses import dataclass, replace
from pathlib import Path

from mafia_workflow.checkpoint_format import OPTIMISER, Adapter, read_adapter, write_adapter


@dataclass(frozen=True)
class State:
    adapter: Adapter
    optimiser: bytes
    # What the KL term is to, if that is not the base model.
    reference: Adapter | None = None


class StateKeeper:
    """The part of a `Backbone` that holds and saves the weights."""

    def __init__(self, untrained: State, checkpoint: Path | None) -> None:
        self._fresh_optimiser = untrained.optimiser
        # The states at the end of the last two steps. The newer may be of a step that is not yet logged.
        self._states = {0: _load(checkpoint) if checkpoint else untrained}

    @property
    def state(self) -> State:
        return self._states[max(self._states)]

    def keep(self, step: int, state: State) -> None:
        self._states = {step - 1: self.state, step: state}

    def reset_optimiser(self) -> None:
        self._states[max(self._states)] = replace(self.state, optimiser=self._fresh_optimiser)

    def set_reference(self, checkpoint: Path) -> None:
        self._states[max(self._states)] = replace(self.state, reference=read_adapter(checkpoint))

    def can_save(self, step: int) -> bool:
        return step in self._states

    def save(self, step: int, folder: Path) -> None:
        write_adapter(folder, self._states[step].adapter)
        (folder / OPTIMISER).write_bytes(self._states[step].optimiser)


def _load(checkpoint: Path) -> State:
    adapter = read_adapter(checkpoint)
    assert adapter, "The local backbone saves only adapters."
    return State(adapter, (checkpoint / OPTIMISER).read_bytes())
