"""A recurrent forecaster and a neural trade filter. They need the extra `neural`."""

from importlib.util import find_spec

from pennant.strategy.errors import PennantError

if not (find_spec("torch") and find_spec("captum")):
    raise PennantError(
        "the neural models need PyTorch and Captum; in Pennant's folder, run "
        "pip install -c constraints.txt -e '.[neural]'"
    )

from pennant.challengers.neural.crossover import FilteredCrossover
from pennant.challengers.neural.recurrent import Recurrent
from pennant.challengers.neural.signal_filter import SignalFilter

__all__ = ["FilteredCrossover", "Recurrent", "SignalFilter"]
