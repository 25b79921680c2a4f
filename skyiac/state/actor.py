"""Who runs a command. The history and the ownership of stacks take that from `OperationContext.actor` alone."""

import getpass
import os
import socket
from dataclasses import dataclass

_CI_USER_VARIABLES = ("GITHUB_ACTOR", "GITLAB_USER_LOGIN")


@dataclass(frozen=True)
class Actor:
    user: str
    """The person. In CI that is who started the run, and a server gives the name that it has authenticated."""
    login: str
    """The account of the process, as `LOGIN@HOST`."""
    is_ci: bool = False

    @property
    def identity(self) -> str:
        """What tells two people apart. A bare login does not, since many are `root` or `ubuntu`."""
        return self.login if self.login.rpartition("@")[0] == self.user else self.user


def current_actor() -> Actor:
    try:
        login = getpass.getuser()
    except (KeyError, OSError):  # A container may run under a number that has no name.
        login = str(os.getuid())
    person = next(filter(None, map(os.environ.get, _CI_USER_VARIABLES)), None)
    return Actor(person or login, f"{login}@{socket.gethostname()}", is_ci=person is not None)
