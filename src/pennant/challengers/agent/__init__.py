"""A reinforcement-learning agent: its environment, its training, and the rule that it becomes."""

from importlib.util import find_spec

from pennant.strategy.errors import PennantError

for _name in ("gymnasium", "matplotlib", "safetensors", "stable_baselines3", "tensorboard"):
    if find_spec(_name) is None:
        raise PennantError(
            f"the agent needs {_name}, which comes with the extra rl; in Pennant's folder run  "
            "pip install -c constraints.txt '.[rl]'"
        )
