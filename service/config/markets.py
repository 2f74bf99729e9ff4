"""The kinds of market that a service can run on, as settings and replies name them."""

from typing import Literal

Mode = Literal["live", "replay", "simulated"]
MarketKind = Literal[Mode, "live_perpetual", "replay_perpetual", "simulated_perpetual"]
"""Perpetuals have names of their own, so that a client which knows only spot refuses them."""
