"""What `pennant check` tries, so that a fault shows before money depends on it."""
