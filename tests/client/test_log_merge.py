import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skyiac.client.log_merge import Prefixes, merge
from skyiac.client.logs import Batch, Chunk, Stream

texts = st.lists(st.sampled_from([b"x", b"xx", b"\n", b"\r", b"\r\n"]), min_size=1, max_size=10).map(b"".join)
DUE = None


def merged(*steps, phase="run"):
    """Each step is a rank, and its next bytes or `DUE`."""
    streams = [(Stream(1, phase, rank, 2), data) for rank, data in steps]
    batches = [Batch([Chunk(stream, 0, data)]) if data else Batch([], due=[stream]) for stream, data in streams]
    return list(merge(batches, Prefixes(ranks=True, setups=True)))


@given(st.lists(st.tuples(st.integers(0, 1), texts)))
def test_lines_stay_whole_while_none_is_due(steps):
    lines = b"".join(merged(*steps)).splitlines()
    for rank in (0, 1):
        prefix, own = b"(rank %d) " % rank, b"".join(data for each, data in steps if each == rank)
        assert [line.removeprefix(prefix) for line in lines if line.startswith(prefix)] == own.splitlines()


@given(st.lists(st.tuples(st.integers(0, 1), texts | st.just(DUE))))
def test_no_line_of_a_terminal_has_two_ranks_or_lacks_its_prefix_and_nothing_is_lost_or_repeated(steps):
    letters = [b"y", b"z"]
    steps = [(rank, data and data.replace(b"x", letters[rank])) for rank, data in steps]
    output = b"".join(merged(*steps))
    for line in output.split(b"\n")[:-1]:
        assert re.fullmatch(rb"(\(rank 0\) y*(\r|$))+|(\(rank 1\) z*(\r|$))+", line)
    for letter in letters:
        assert output.count(letter) == sum(data.count(letter) for _, data in steps if data)


@pytest.mark.parametrize(
    ("steps", "pieces"),
    [
        ([(0, b"loading"), (0, DUE), (0, b"."), (0, b" done\n")], [b"(rank 0) loading", b".", b" done\n"]),
        ([(0, b"a"), (0, DUE), (1, b"b\n"), (0, b"c\n")], [b"(rank 0) a", b"\n(rank 1) b\n", b"(rank 0) c\n"]),
        ([(0, b"a"), (0, DUE), (1, b"b\n"), (0, b"\r\n")], [b"(rank 0) a", b"\n(rank 1) b\n"]),
        ([(0, b"1%\r"), (0, DUE), (0, b"2%\r"), (0, b"\n")], [b"(rank 0) 1%\r", b"(rank 0) 2%\r", b"\n"]),
        (
            [(0, b"a\xc3"), (0, DUE), (1, b"\n"), (0, b"\xa9\n")],
            [b"(rank 0) a", b"\n(rank 1) \n", b"(rank 0) \xc3\xa9\n"],
        ),
    ],
)
def test_a_partial_line_is_shown_once_it_is_due(steps, pieces):
    assert merged(*steps) == pieces


def test_a_partial_line_of_a_setup_is_shown_once_it_is_due():
    assert merged((1, b"installing"), (1, DUE), phase="setup") == [b"(setup, node 1) installing", b"\n"]
