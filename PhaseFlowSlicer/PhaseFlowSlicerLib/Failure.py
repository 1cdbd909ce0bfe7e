"""What goes wrong, as the user is told it."""


class Failure(Exception):
    """The message is a plain sentence: the cause, then what to do. `details` is for the application log."""

    def __init__(self, message: str, details: str = "") -> None:
        super().__init__(message)
        self.details = details
