"""Faults that the user can mend. Each message is one sentence: the cause, then the mend."""


class InputError(ValueError):
    """A file, image or option cannot be used."""


class NoHeartError(InputError):
    """The image is readable but shows no short-axis heart."""
