"""How one cluster stands at the end of a round."""

import math
from dataclasses import dataclass

from skyiac.lifecycle.actions import Health, Wait


@dataclass(frozen=True)
class Report:
    name: str
    health: Health
    message: str | None = None
    retry_in: float | None = None
    is_launched: bool = False
    """Whether it has just been given nodes. Their autostop is held off for a while, for whoever follows its job."""

    @classmethod
    def of(cls, name: str, wait: Wait) -> "Report":
        return cls(name, wait.health, wait.message, wait.retry_in)

    @property
    def text(self) -> str | None:
        return f"{self.message}; the next is in {math.ceil(self.retry_in)} s" if self.retry_in else self.message

    def is_news_after(self, earlier: "Report | None") -> bool:
        """Whether it has something to say that `earlier` did not. A countdown is no news."""
        return self.message is not None and self.message != (earlier and earlier.message)
