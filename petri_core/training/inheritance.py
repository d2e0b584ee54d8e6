"""Starting a network from its last version, though classes have come and gone."""

from collections.abc import Mapping, Sequence

from torch import Tensor

from petri_core.errors import PetriError
from petri_core.models.network import Network


def inherit(
    network: Network,
    parent_state: Mapping[str, Tensor],
    parent_classes: Sequence[str],
    classes: Sequence[str],
) -> None:
    """Copy the parent's weights, matching output rows by class name. A new class keeps its own."""
    own = network.state_dict()
    output = next(name for name, layer in network.named_modules() if layer is network.output)
    by_class = (f"{output}.weight", f"{output}.bias")
    expected = {name: tuple(tensor.shape) for name, tensor in own.items()}
    expected |= {name: (len(parent_classes), *expected[name][1:]) for name in by_class}
    if {name: tuple(tensor.shape) for name, tensor in parent_state.items()} != expected:
        raise PetriError("The model's last version has other layers. Retrain it from scratch.")

    state = dict(parent_state)
    parent_row = {label: row for row, label in enumerate(parent_classes)}
    for name in by_class:
        state[name] = own[name].clone()
        for row, label in enumerate(classes):
            if label in parent_row:
                state[name][row] = parent_state[name][parent_row[label]]
    network.load_state_dict(state)
