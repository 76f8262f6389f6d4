"""The API client's error. It has its own module, so that commands can catch it without httpx."""

from robot_arena.errors import UserError


class ArenaError(UserError):
    """The arena refused, or could not be reached, in which case `status` is None."""

    def __init__(self, message: str, status: int | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code = status, code

    @property
    def passing(self) -> bool:
        """Whether the same request may succeed later."""
        return self.status is None or self.status in (408, 429) or self.status >= 500
