"""The one exception family whose message is written for the user."""


class NixlopsError(Exception):
    """Bad input or a broken environment; the message names the cause."""
