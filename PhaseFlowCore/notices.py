"""Warnings: a sentence for people, with a stable code by which a cohort can be filtered."""

from collections.abc import Iterable
from typing import Any


class Notice(str):
    """The sentence itself, so that code written for plain text still works. Codes are released: never rename one."""

    code: str

    def __new__(cls, code: str, sentence: str) -> "Notice":
        notice = super().__new__(cls, sentence)
        notice.code = code
        return notice

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.code, str(self)


def codes_of(warnings: Iterable[str]) -> list[str]:
    """One for each warning. Plain text, as a caller may put on a Stack, has the code `other`."""
    return [warning.code if isinstance(warning, Notice) else "other" for warning in warnings]
