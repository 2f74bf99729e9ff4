"""Short messages for people, sent to chat, push and mail through Apprise."""
