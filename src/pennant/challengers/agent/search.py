"""An Optuna search for the hyperparameters, judged on the validation intervals alone."""

from pathlib import Path

import optuna

from pennant.challengers.agent.learner import Learner
from pennant.challengers.agent.options import Hyperparameters


def search(learner: Learner, first: Hyperparameters, folder: Path) -> tuple[Hyperparameters, float]:
    """The best, and the CPU seconds that all took. The first trial is `first`.

    The sampler is seeded and finished trials are read from their checkpoints, which resumes it.
    """
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(n_startup_trials=5, seed=0)
    study, tried, seconds = optuna.create_study(direction="maximize", sampler=sampler), [], 0.0
    for number in range(learner.options.trials):
        trial, hyper = study.ask(), first
        if number:
            hyper = Hyperparameters(
                learning_rate=trial.suggest_float("learning_rate", 5e-5, 5e-3, log=True),
                gamma=1 - trial.suggest_float("discount", 0.005, 0.5, log=True),
                entropy=trial.suggest_float("entropy", 1e-5, 0.05, log=True),
                width=2 ** trial.suggest_int("doublings", 4, 7),
            )
        standing = learner.train(folder / f"trial-{number}", hyper, seed=0)
        study.tell(trial, max(standing.scores))
        tried.append(hyper)
        seconds += standing.seconds
    return tried[study.best_trial.number], seconds
