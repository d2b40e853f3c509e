"""Errors that users read as one message, without a traceback."""


class SettingError(Exception):
    """A setting or an input file is wrong. The message names the setting and the remedy."""


class TrainingError(Exception):
    """A run cannot go on: a loss is not finite, or an invariant is broken."""
