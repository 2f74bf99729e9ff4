"""One agent's training: rounds of PPO or A2C, each followed by a validation and a checkpoint."""

import math
import time
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium.wrappers import TransformReward
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor

from pennant.challengers.agent.course import Course
from pennant.challengers.agent.environment import TradingEnv
from pennant.challengers.agent.options import Hyperparameters, Options, Periods
from pennant.challengers.agent.policy import Card, Policy, fingerprints, read_arrays, write_arrays
from pennant.service.progress import Progress
from pennant.strategy.errors import PennantError
from pennant.strategy.settings_model import SettingsModel
from pennant.strategy.times import ceil, iso

AGENT_FILE = "agent.safetensors"
_EPISODES_AT_ONCE, _ROLLOUT = 8, 1024
_ALGORITHMS: dict[str, tuple[Any, dict[str, Any]]] = {
    "ppo": (PPO, {"n_steps": _ROLLOUT // _EPISODES_AT_ONCE, "batch_size": 256, "n_epochs": 4}),
    "a2c": (A2C, {"n_steps": 16, "normalize_advantage": True, "gae_lambda": 0.95}),
}


class Standing(SettingsModel):
    key: str
    """A digest of all that the training depends on, but for its length."""
    scores: tuple[float, ...] = ()
    """The log growth over the validation intervals, after each round."""
    seconds: float = 0.0
    """Of CPU time."""


def save_checkpoint(path: Path, network: Any, standing: Standing) -> None:
    """Save a training's state as plain arrays. Stable-Baselines3's own files are pickles."""
    arrays = {f"network/{name}": one.numpy() for name, one in network.state_dict().items()}
    for number, state in network.optimizer.state_dict()["state"].items():
        arrays |= {f"optimizer/{number}/{name}": one.numpy() for name, one in state.items()}
    write_arrays(path, arrays, standing)


def restore_checkpoint(path: Path, network: Any, key: str) -> Standing:
    """Load a training's state into the network. With no file, the network stays as it is."""
    if not path.exists():
        return Standing(key=key)
    try:
        arrays, header = read_arrays(path)
        standing = Standing.model_validate_json(header)
    except ValueError:
        raise PennantError(f"{path} is damaged; delete it to train that agent anew") from None
    if standing.key != key:
        raise PennantError(
            f"{path.parent.parent} holds a training with other data, settings or options, or one "
            "that 0.2.0 began; name another folder with --output, or delete that one"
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


@dataclass(frozen=True)
class Learner:
    course: Course
    """It ends where the held-out period begins."""
    periods: Periods
    options: Options
    progress: Progress

    @property
    def round(self) -> int:
        """The steps between two checkpoints."""
        return ceil(min(self.options.checkpoint, self.options.steps), _ROLLOUT)

    def train(self, folder: Path, hyper: Hyperparameters, seed: int) -> Standing:
        """Go on from the folder's checkpoint. Its agent file is the round that validated best."""
        model, checkpoint = self.model(hyper, seed), folder / "checkpoint.safetensors"
        key = sha256(f"{self._terms}{hyper!r}{seed}".encode()).hexdigest()
        standing = restore_checkpoint(checkpoint, model.policy, key)
        rounds = range(len(standing.scores), math.ceil(self.options.steps / self.round))
        if not rounds:
            return standing
        folder.mkdir(parents=True, exist_ok=True)
        with closing(configure(str(folder), ["tensorboard"])) as log:
            model.set_logger(log)
            for number in rounds:
                self.progress(f"Training {folder.name}", number / rounds.stop)
                began = time.process_time()
                self._learn(model, seed, number)
                score = self._validate(policy := self.policy(model))
                log.record("validation/net_return", math.expm1(score))
                log.dump(model.num_timesteps)
                if score > max(standing.scores, default=-math.inf):
                    policy.save(folder / AGENT_FILE)
                seconds = standing.seconds + time.process_time() - began
                standing = Standing(key=key, scores=(*standing.scores, score), seconds=seconds)
                save_checkpoint(checkpoint, model.policy, standing)
        return standing

    def model(self, hyper: Hyperparameters, seed: int) -> Any:
        def episodes() -> Any:
            env = TradingEnv(self.course, self.periods.training, self.options.episode)
            # In per cent: the value network starts out with errors of about one.
            return TransformReward(env, lambda reward: 100 * reward)

        # More threads only slow so small a network, and would change its rounding.
        torch.set_num_threads(1)
        algorithm, terms = _ALGORITHMS[self.options.algorithm]
        return algorithm(
            "MlpPolicy",
            VecMonitor(DummyVecEnv([episodes] * _EPISODES_AT_ONCE)),
            learning_rate=hyper.learning_rate,
            gamma=hyper.gamma,
            ent_coef=hyper.entropy,
            policy_kwargs={"net_arch": [hyper.width] * 2},
            seed=seed,
            device="cpu",
            **terms,
        )

    def policy(self, model: Any) -> Policy:
        design, settings, network = self.course.design, self.course.settings, model.policy
        card = Card(
            design=design,
            relies_on=design.relies_on(settings),
            trained_until=iso(self.periods.seen.end),
            fingerprints=fingerprints(design, settings, self.periods.seen.end),
        )
        layers = [*network.mlp_extractor.policy_net[::2], network.action_net]
        return Policy(card, [(x.weight.detach().numpy(), x.bias.detach().numpy()) for x in layers])

    @cached_property
    def _terms(self) -> str:
        options, periods = self.options, self.periods
        parts = options.algorithm, options.episode, self.round, periods.training, periods.validation
        return f"{self.course.digest()}{parts}"

    def _learn(self, model: Any, seed: int, number: int) -> None:
        """Train one round, with its own seed and new episodes, so that resuming changes nothing."""
        model.set_env(model.env, force_reset=True)
        model.set_random_seed(int(np.random.default_rng([seed, number]).integers(2**31)))
        model.num_timesteps = number * self.round
        between_logs = _ROLLOUT // (model.n_steps * _EPISODES_AT_ONCE)
        model.learn(self.round, log_interval=between_logs, reset_num_timesteps=False)

    def _validate(self, policy: Policy) -> float:
        growth = 0.0
        for interval in self.periods.validation:
            env = TradingEnv(self.course, [interval])
            observation, over = env.reset()[0], False
            while not over:
                observation, reward, over, _, _ = env.step(policy.act(observation))
                growth += reward
        return growth
