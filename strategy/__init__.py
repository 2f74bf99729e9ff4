"""The method, pure: ticks → bars → features → forecasts → weights → gates → position."""
