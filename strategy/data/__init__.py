"""Prices and other series: ticks, bars, the market, its universe and simulations."""
