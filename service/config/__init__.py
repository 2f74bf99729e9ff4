"""Reading, checking and writing `config.yaml`."""
