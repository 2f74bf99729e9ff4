"""The SQLite journal, to which every event is written before it is published."""
