import pytest

from skyiac.client.screen_modes import ScreenModes


@pytest.mark.parametrize(
    ("output", "reset"),
    [
        (b"plain \x1b[1mtext\x1b[m", b""),
        (b"\x1b[?1049h\x1b[?25l an editor that has left \x1b[?25h\x1b[?1049l", b""),
        (b"\x1b[?1049h\x1b[?25l\x1b[?1006;1000h" + b"x" * 100, b"\x1b[?25h\x1b[?1049l\x1b[?1000l\x1b[?1006l\x1b[m"),
        (b"\x1b[?2004h$ ls\x1b[?2004l\x1b[?2004h$ \x1b[?12h", b"\x1b[?2004l\x1b[m"),
    ],
)
@pytest.mark.parametrize("size", [1, 1000])
def test_only_the_modes_that_were_left_set_are_reset_however_the_output_is_split(output, reset, size):
    modes = ScreenModes()
    for start in range(0, len(output), size):
        modes.watch(output[start : start + size])
    assert modes.reset() == reset
