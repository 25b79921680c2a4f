"""Names a job after its command."""

import re
from collections.abc import Collection, Sequence
from itertools import pairwise

_MAX_LENGTH = 40
_PREFIX = 4096
_PREPARATION = {"cd", "set", "export", "source", ".", "conda", "mkdir", "trap", "ulimit", "unset"}
_KEYWORDS = {"if", "then", "else", "for", "while", "until", "do", "!", "exec", "env", "time", "nohup"}
_PLAIN_WORD = re.compile(r"\w[\w.+-]*")
_SCRIPT = re.compile(r"[\w.+-]+\.(?:py|sh|ipynb|jl|R|js)")
_MAX_SUBCOMMAND = 12


def name_of(run: str | Sequence[str], secrets: Collection[str] = ()) -> str | None:
    """The program with its script, module or subcommand, such as `torchrun train.py`. Other arguments are left out."""
    if isinstance(run, str):
        lines = re.sub(r"(?m)(^|\s)#.*|\\\n", " ", run[:_PREFIX])
        commands = [part.split() for part in re.split(r"[\n;&|(){}]", lines)]
    else:
        commands = [list(run)]
    named = [words for words in map(_without_prefix, commands) if words and _PLAIN_WORD.fullmatch(words[0])]
    work = [words for words in named if words[0] not in _PREPARATION] or named
    if not work:
        return None
    program, *arguments = next((words for words in work if any(map(_SCRIPT.fullmatch, words))), work[0])
    candidates = [
        *filter(_SCRIPT.fullmatch, arguments),
        *(word for flag, word in pairwise(arguments) if flag == "-m" and "python" in program),
        *(word for word in arguments[:1] if len(word) <= _MAX_SUBCOMMAND),
    ]
    words = [program, *[word for word in candidates if _PLAIN_WORD.fullmatch(word)][:1]]
    return " ".join(word for word in words if not any(each in word for each in secrets))[:_MAX_LENGTH] or None


def _without_prefix(words: list[str]) -> list[str]:
    """The words from the program on, without their directories."""
    start = next((index for index, word in enumerate(words) if word not in _KEYWORDS and "=" not in word), len(words))
    return [] if words[:1] == ["for"] else [str(word).rpartition("/")[2] for word in words[start:]]
