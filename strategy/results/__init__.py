"""What a backtest reports, and how each figure is worked out."""
