"""Tracks the modes that a job's output sets on a terminal, so that a job which is cut off leaves none behind."""

import re

_SEQUENCE = re.compile(rb"\x1b\[\?([\d;]+)([hl])")
_LONGEST_SEQUENCE = 64
_ON_BY_DEFAULT = (b"7", b"25")
"""Wrapping, and the cursor."""
_OFF_BY_DEFAULT = (b"1", b"47", b"1047", b"1049", b"1000", b"1002", b"1003", b"1004", b"1006", b"2004")
"""An application's arrow keys, the alternate screen, reports of the mouse and the focus, and bracketed paste."""
_DEFAULTS = dict.fromkeys(_ON_BY_DEFAULT, b"h") | dict.fromkeys(_OFF_BY_DEFAULT, b"l")
_PLAIN_TEXT = b"\x1b[m"


class ScreenModes:
    def __init__(self) -> None:
        self._modes = dict(_DEFAULTS)
        self._tail = b""
        """The end of the output so far, in which a sequence may have begun."""

    def watch(self, output: bytes) -> None:
        output = self._tail + output
        for numbers, state in _SEQUENCE.findall(output):
            self._modes.update((number, state) for number in numbers.split(b";") if number in _DEFAULTS)
        self._tail = output[-_LONGEST_SEQUENCE:]

    def reset(self) -> bytes:
        """The output that undoes only what is set, since leaving an alternate screen always moves the cursor."""
        left = [b"\x1b[?%s%s" % (number, state) for number, state in _DEFAULTS.items() if self._modes[number] != state]
        return b"".join([*left, _PLAIN_TEXT]) if left else b""
