import itertools
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skyiac.runtime import logs
from skyiac.runtime.head.job_log import JobLog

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
    offset, missing = logs.tail(path, lines)
    assert len(text) - offset == len(b"".join(everything[::-1][:lines]))
    assert missing == max(lines - len(everything), 0)


def write(path, pieces, limit=1 << 30):
    """`pieces` are pairs of a time and bytes."""
    writer = logs.LogWriter(path, limit)
    for at, data in pieces:
        writer.write(data, at=at)
    writer.close()


def merged(directory):
    offsets, data = {}, b""
    while chunks := JobLog(str(directory), None).read(offsets):
        offsets |= {name: offset + len(text) for name, offset, text in chunks}
        data += b"".join(text for _, _, text in chunks)
    return data


@given(writes=st.lists(texts), limit=st.sampled_from([16, 80, 10_000]), block=st.integers(1, 40))
def test_each_byte_that_is_kept_has_the_time_of_its_write(paths, writes, limit, block):
    path, offset, count = next(paths), 0, 0
    for at, data in enumerate(writes, 1):
        write(path, [(at, data)], limit)
    times = [at for at, data in enumerate(writes, 1) for _ in data]
    while (pieces := logs.read_pieces(path, offset, block))[0].data:
        for at, start, data in pieces:
            offset, count = start + len(data), count + len(data)
            assert set(times[start:offset]) == {at}
    assert count == sum(len(data) for _, data in kept(path))


def test_ranks_are_read_in_time_order_however_much_each_wrote(tmp_path):
    lines = [(number + 1, b"%d %s\n" % (number, b"." * (900 if number % 7 else 1))) for number in range(9000)]
    for rank in range(3):
        write(f"{tmp_path}/1/1.run.{rank}", [line for line in lines if min(line[0] % 7, 2) == rank])
    assert merged(tmp_path / "1") == b"".join(data for _, data in lines)


def test_a_log_without_times_is_read_whole_and_can_be_continued(tmp_path):
    (tmp_path / "1").mkdir()
    (tmp_path / "1/1.run.0@0").write_text("old 0\n")
    (tmp_path / "1/1.run.1@0").write_text("old 1\n")
    write(f"{tmp_path}/1/1.run.0", [(6, b"later\n")])
    write(f"{tmp_path}/1/1.run.1", [(5, b"earlier\n")])
    assert merged(tmp_path / "1") == b"old 0\nold 1\nearlier\nlater\n"
    assert sorted(path.name for path in tmp_path.glob("1/*")) == ["1.run.0@0", "1.run.1@0"]  # As older agents expect.


def test_time_indexes_take_bounded_space_and_are_deleted_with_their_segments(tmp_path):
    write(path := f"{tmp_path}/1/1.run.0", [(at, b".") for at in range(1, 100_000)])
    assert sum(each.stat().st_size for each in tmp_path.glob("*times*")) < (1 << 20) + 100_016
    logs.delete(path)
    write(path, [(at, b"line\n") for at in range(1, 100)], limit=80)
    assert len(list(tmp_path.glob("*times*"))) == len(list(Path(path).parent.iterdir())) == 8
    logs.delete(path)
    assert list(tmp_path.iterdir()) == []
