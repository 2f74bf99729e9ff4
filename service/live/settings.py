"""How signals are published."""

from strategy.section import Duration, Section
from strategy.times import MINUTE


class SignalSettings(Section):
    """What clients see."""

    valid_for: Duration = MINUTE
    """A buy or a sell stands this long; a client that is later than this does not enter."""
