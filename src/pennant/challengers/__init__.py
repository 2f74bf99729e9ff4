"""Learned strategies, each behind an optional extra. Nothing imports one until it is named."""
