"""`pennant tune`: a search over settings, and a test of whether its winner beats luck."""
