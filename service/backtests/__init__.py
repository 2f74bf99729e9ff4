"""Backtests over stored or given history."""
