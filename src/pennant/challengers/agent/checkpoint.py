"""A training's state between two rounds. Stable-Baselines3's own files are pickles; this is not."""

from pathlib import Path
from typing import Any

import torch

from pennant.challengers.agent.policy import read_arrays, write_arrays
from pennant.strategy.errors import PennantError
from pennant.strategy.settings_model import SettingsModel


class Standing(SettingsModel):
    key: str
    """A digest of all that the training depends on, but for its length."""
    scores: tuple[float, ...] = ()
    """The log growth over the validation intervals, after each round."""
    seconds: float = 0.0
    """Of CPU time."""


def save_checkpoint(path: Path, network: Any, standing: Standing) -> None:
    arrays = {f"network/{name}": one.numpy() for name, one in network.state_dict().items()}
    for number, state in network.optimizer.state_dict()["state"].items():
        arrays |= {f"optimizer/{number}/{name}": one.numpy() for name, one in state.items()}
    write_arrays(path, arrays, standing)


def restore_checkpoint(path: Path, network: Any, key: str) -> Standing:
    """With no file, the network stays as it is."""
    if not path.exists():
        return Standing(key=key)
    try:
        arrays, header = read_arrays(path)
        standing = Standing.model_validate_json(header)
    except ValueError:
        raise PennantError(f"{path} is damaged; delete it to train that agent anew") from None
    if standing.key != key:
        raise PennantError(
            f"{path.parent.parent} holds a training with other data, settings or options; name "
            "another folder with --output, or delete that one"
        )
    weights, states = {}, dict[int, dict[str, Any]]()
    for name, array in arrays.items():
        match name.split("/"):
            case ["network", own]:
                weights[own] = torch.tensor(array)
            case ["optimizer", number, own]:
                states.setdefault(int(number), {})[own] = torch.tensor(array)
    network.load_state_dict(weights)
    network.optimizer.load_state_dict(network.optimizer.state_dict() | {"state": states})
    return standing
