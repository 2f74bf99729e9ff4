"""Whether a user's code reads the future: cut the data off, and see if its past changes."""
