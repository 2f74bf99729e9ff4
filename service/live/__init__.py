"""The loop that turns a feed into journalled signals."""
