"""How one cluster stands at the end of a round."""

import math
import re
from dataclasses import dataclass

from skyiac.engine.failures import SHORTAGES
from skyiac.errors import SkyiacError
from skyiac.lifecycle.actions import Health, Wait

_ABOUT_CREDENTIALS = re.compile("credentials|passphrase|forbidden|permission-denied|store-failed")
"""Found in an error's code."""


@dataclass(frozen=True)
class Report:
    name: str
    health: Health
    message: str | None = None
    retry_in: float | None = None
    is_launched: bool = False
    """Whether it has just been given nodes. Their autostop is held off for a while, for whoever follows its job."""
    lacks_credentials: bool = False
    unfinished_jobs: int | None = None
    """None if its agent did not say."""
    may_work_elsewhere: bool = False
    """Whether it is a failure that a controller with other credentials, tools or routes may not meet."""
    is_urgent: bool = False
    """Whether it must be looked at again within seconds, and not only in the next round."""

    @classmethod
    def of(cls, name: str, wait: Wait, unfinished_jobs: int | None = None) -> "Report":
        return cls(name, wait.health, wait.message, wait.retry_in, unfinished_jobs=unfinished_jobs)

    @classmethod
    def of_failure(cls, name: str, error: SkyiacError | OSError, *, with_hint: bool = False) -> "Report":
        """Most hints are for the command that failed. One about credentials holds for a controller too."""
        if not isinstance(error, SkyiacError):
            return cls(name, Health.FAILED, str(error), may_work_elsewhere=True)
        lacks_credentials = bool(_ABOUT_CREDENTIALS.search(error.code))
        hint = error.hint if with_hint or lacks_credentials else None
        message = "; ".join(filter(None, (error.message, hint)))
        elsewhere = error.code not in SHORTAGES
        return cls(name, Health.FAILED, message, lacks_credentials=lacks_credentials, may_work_elsewhere=elsewhere)

    @property
    def is_problem(self) -> bool:
        return self.health in (Health.FAILED, Health.STUCK)

    @property
    def text(self) -> str | None:
        return f"{self.message}; the next is in {math.ceil(self.retry_in)} s" if self.retry_in else self.message

    def is_news_after(self, earlier: "Report | None") -> bool:
        """Whether it has something to say that `earlier` did not. A countdown is no news."""
        return self.message is not None and self.message != (earlier and earlier.message)
