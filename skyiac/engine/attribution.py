"""What Pulumi's own history says of an update."""

from typing import NamedTuple

from skyiac.text import printable

_MOST_CHARACTERS = 500


class Attribution(NamedTuple):
    message: str
    """It should name the author too: the oldest supported engine takes one only from a git repository."""
    author: str
    commit: str | None = None

    @property
    def arguments(self) -> list[str]:
        return [f"--message={_line(self.message)}"]

    @property
    def variables(self) -> dict[str, str]:
        """What the engine reads outside a repository. Without the first, a CI's commit message would replace ours."""
        return {
            "PULUMI_GIT_COMMIT_MESSAGE": _line(self.message),
            "PULUMI_GIT_AUTHOR": _line(self.author),
            "PULUMI_GIT_HEAD": self.commit or "",
        }


def _line(text: str) -> str:
    return printable(text)[:_MOST_CHARACTERS].encode(errors="replace").decode()
