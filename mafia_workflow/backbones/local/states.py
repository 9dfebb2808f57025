"""The policy's adapter and optimiser as plain data. They travel with each call, so any worker can take over."""

from dataclasses import dataclass, replace
from pathlib import Path

from mafia_workflow.checkpoint_format import OPTIMISER, Adapter, read_adapter, write_adapter
from mafia_workflow.errors import BadInput
from mafia_workflow.training.players import RunPlayers


@dataclass(frozen=True)
class State:
    adapter: Adapter
    optimiser: bytes
    # What the KL term is to, if that is not the base model.
    reference: Adapter | None = None


def starting_state(fresh: State, players: RunPlayers) -> State:
    """The state at step 0: the learner's fresh one, or one that holds the adapter which the run continues from."""
    if players.policy.adapter is None:
        return fresh
    adapter = _holding(fresh.adapter, players.policy.adapter)
    return State(adapter, fresh.optimiser, adapter if players.config.algorithm.kl_coefficient else None)


def _holding(fresh: Adapter, trained: Adapter) -> Adapter:
    """An adapter of the fresh one's shape that changes the model exactly as the trained one does.

    The trained matrices take the first ranks. The other ranks and layers keep their zeros in B, and so add nothing yet.
    """
    import safetensors.torch

    from mafia_workflow.engines.lora import bare_keys

    weights = {key: weight.clone() for key, weight in safetensors.torch.load(fresh.weights).items()}
    places = bare_keys(weights)
    for key, weight in bare_keys(safetensors.torch.load(trained.weights)).items():
        if key not in places:
            raise BadInput(f"model.path: this run's adapter has no place for {key}. Set lora.top_layers=null.")
        is_a = key.endswith(".lora_A.weight")
        # A is (rank, inputs), and B is (outputs, rank).
        place = places[key][: trained.rank] if is_a else places[key][:, : trained.rank]
        if place.shape != weight.shape:
            raise BadInput(f"model.path: the adapter does not fit its base model, at {key}.")
        place.copy_(weight if is_a else weight.float() * (trained.scale / fresh.scale))
    return Adapter(fresh.config, safetensors.torch.save(weights, metadata={"format": "pt"}))


class StateKeeper:
    """The part of a `Backbone` that holds and saves the weights."""

    def __init__(self, untrained: State, checkpoint: Path | None) -> None:
        self._fresh_optimiser = untrained.optimiser
        # The states at the end of the last two steps. The newer may be of a step that is not yet logged.
        self._states = {0: _load(checkpoint, untrained.reference) if checkpoint else untrained}

    @property
    def state(self) -> State:
        return self._states[max(self._states)]

    @property
    def state_before_the_last_update(self) -> State:
        return self._states[min(self._states)]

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


def _load(checkpoint: Path, reference: Adapter | None) -> State:
    adapter = read_adapter(checkpoint)
    assert adapter, "The local backbone saves only adapters."
    return State(adapter, (checkpoint / OPTIMISER).read_bytes(), reference)
