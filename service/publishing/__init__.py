"""What clients are shown: events, replies, health, metrics and webhooks."""
