"""What the live service remembers across a restart, and the format in which it is stored."""
