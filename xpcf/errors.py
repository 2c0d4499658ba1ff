"""The exceptions and warnings of xpcf."""


class InputError(ValueError):
    """A mistake in the input. The message says what was found and how to mend it."""


class OverlapWarning(UserWarning):
    """The field explains so much of a series that the effect rests on little variation."""
