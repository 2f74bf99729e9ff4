"""The arithmetic of an honest search: where to score, how, and what luck alone would give."""
