"""Fits, for backtests, trials, replays and live: when they run, where, and what is kept."""
