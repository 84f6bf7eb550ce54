"""The errors that a user sees as a message, never as a traceback."""


class PtxfixError(Exception):
    """Wrong usage, input or environment. The message names the cause, and the command exits 2."""


class LimitError(PtxfixError):
    """Input went past one of the stated limits."""
