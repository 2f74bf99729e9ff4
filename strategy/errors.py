"""The one error that users are meant to read."""


class PennantError(ValueError):
    """Bad input or a bad situation. The message names the cause and the way out."""
