import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skyiac.client.logs import Chunk, Stream, merge
from skyiac.runtime import logs

texts = st.lists(st.sampled_from([b"a", b"bc", b"\n", b"\r", b"\r\n"]), max_size=30).map(b"".join)


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    directory = tmp_path_factory.mktemp("logs")
    return (f"{directory}/{number}/stream" for number in itertools.count())


def kept(path):
    offset, pieces = 0, []
    while (piece := logs.read(path, offset, 7))[1]:
        pieces.append(piece)
        offset = piece[0] + len(piece[1])
    return pieces


@given(writes=st.lists(texts), limit=st.sampled_from([16, 80, 10_000]))
def test_what_is_kept_lies_at_its_own_offset_and_includes_both_ends(paths, writes, limit):
    path, whole = next(paths), b"".join(writes)
    for data in writes:
        writer = logs.LogWriter(path, limit)  # Each resumes where the last stopped.
        writer.write(data)
        writer.close()
    pieces = kept(path)
    assert all(whole[offset:].startswith(data) for offset, data in pieces)
    text = b"".join(data for _, data in pieces)
    assert logs.size(path) == len(whole)
    assert text == whole if len(whole) <= limit else len(text) <= limit
    assert text.startswith(whole[: limit // 8])
    assert text.endswith(whole[-(limit * 6 // 8) :])


@given(text=texts, lines=st.integers(0, 8))
def test_tail_agrees_with_splitting_the_whole(paths, text, lines):
    writer = logs.LogWriter(path := next(paths), 80)
    writer.write(text)
    writer.close()
    everything = text.replace(b"\r", b"r").splitlines(keepends=True)
    offset, lacking = logs.tail(path, lines)
    assert len(text) - offset == len(b"".join(everything[::-1][:lines]))
    assert lacking == max(lines - len(everything), 0)


@given(st.lists(st.tuples(st.integers(0, 1), texts.filter(bool))))
def test_merging_never_mixes_two_ranks_in_a_line(pieces):
    chunks = [Chunk(Stream(1, "run", rank, 2), 0, data) for rank, data in pieces]
    lines = b"".join(merge(chunks, prefix_ranks=True, prefix_setups=True)).splitlines()
    for rank in (0, 1):
        prefix, own = b"(rank %d) " % rank, b"".join(data for each, data in pieces if each == rank)
        assert [line.removeprefix(prefix) for line in lines if line.startswith(prefix)] == own.splitlines()
