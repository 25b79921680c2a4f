"""Saved logs against the head's own reader, over generated logs on disk."""

from hypothesis import given
from hypothesis import strategies as st

from skyiac.client import saved_logs
from skyiac.runtime.directory import AgentDirectory
from skyiac.runtime.head.job_log import JobLog
from skyiac.runtime.head.secret_digests import SecretDigest, SecretDigests
from skyiac.runtime.log_blocks import Piece, pack
from skyiac.runtime.log_excerpts import Redactor, excerpt, largest_share
from skyiac.runtime.logs import LogWriter
from tests.support.cli import files_holding

STREAMS = ["1.setup.0", "1.run.0", "1.run.1", "2.run.0"]
TEXT = st.text("ab\n", min_size=1, max_size=12).map(str.encode)
WRITES = st.lists(st.tuples(st.sampled_from(STREAMS), TEXT), max_size=12)


def write(directory, writes, limit=1 << 20):
    for at, (stream, data) in enumerate(writes, 1):
        writer = LogWriter(f"{directory}/{stream}", limit)
        writer.write(data, at=at)
        writer.close()
    return JobLog(str(directory), None)


def by_stream(pieces):
    found = {}
    for stream, data in pieces:
        found[stream] = found.get(stream, b"") + data
    return {stream: data for stream, data in found.items() if data}


@given(st.lists(st.integers(0, 100), max_size=8), st.integers(0, 500))
def test_the_share_is_the_largest_that_fits(sizes, limit):
    share = largest_share(sizes, limit)
    assert (share is None) == (sum(sizes) <= limit)
    if share is not None:
        assert sum(min(size, share) for size in sizes) <= limit < sum(min(size, share + 1) for size in sizes)


@given(WRITES, st.none() | st.integers(0, 20))
def test_a_cut_stream_keeps_its_start_and_its_end_and_counts_the_rest(tmp_path_factory, writes, share):
    log = write(tmp_path_factory.mktemp("log"), writes)
    pieces = list(excerpt(log, log.sizes(), share))
    for stream, whole in by_stream(writes).items():
        own = [piece for piece in pieces if piece[0] == stream]
        is_cut = share is not None and len(whole) > share
        kept = whole[: share // 8] + whole[len(whole) - (share - share // 8) :] if is_cut else whole
        assert b"".join(data for _, _, data, _ in own) == kept
        assert sum(dropped for _, dropped, _, _ in own) == len(whole) - len(kept)
        assert [is_last for *_, is_last in own] == [False] * (len(own) - 1) + [True]


def test_what_was_rotated_away_counts_as_dropped_and_later_output_is_left_out(tmp_path):
    log = write(tmp_path, [("1.run.0", bytes(range(100)))], limit=16)
    ends = log.sizes()
    with open(tmp_path / "1.run.0@98", "ab") as file:
        file.write(b"later")
    pieces = list(excerpt(log, ends, None))
    assert b"".join(data for _, _, data, _ in pieces) == bytes([0, 1, *range(86, 100)])
    assert sum(dropped for _, dropped, _, _ in pieces) == 84


@given(WRITES, st.integers(1, 6))
def test_a_saved_tail_is_the_heads(tmp_path_factory, writes, lines):
    log = write(tmp_path_factory.mktemp("log"), writes)
    blocks = [pack([Piece(7, *piece[:3])]) for piece in excerpt(log, log.sizes(), None)]

    (batch,) = saved_logs.batches((saved_logs.by_job(each)[7] for each in blocks), 2, tail=lines, rank=None)

    saved = by_stream((f"{c.stream.attempt}.{c.stream.phase}.{c.stream.rank}", c.data) for c in batch.chunks)
    assert saved == by_stream((name, by_stream(writes)[name][start:]) for name, start in log.tail(lines).items())


@given(st.lists(st.sampled_from([b"hun", b"ter2", b"h", b"hunter2", b"hunted2", b"!", b" "]), max_size=8))
def test_a_secret_is_redacted_wherever_its_stream_is_split(pieces):
    redactor = Redactor(SecretDigest.of(["hunter2", "hunter2!", "h"]))
    text = b"".join(redactor.feed("a", piece) + redactor.feed("b", b"") for piece in pieces) + redactor.flush("a")
    assert text == b"".join(pieces).replace(b"hunter2!", b"<redacted>").replace(b"hunter2", b"<redacted>")


def test_a_secret_that_the_head_has_forgotten_is_still_recognised(tmp_path):
    directory = AgentDirectory(str(tmp_path))
    SecretDigests(directory).add(["hunter2", "hunter2"])
    with open(tmp_path / "secrets.digests", "ab") as file:
        file.write(b"\n01a")  # The agent was killed here.
    SecretDigests(directory).add(["correct horse"])

    known = SecretDigests(directory).read()

    redactor = Redactor(known)
    assert redactor.feed("a", b"hunter2, correct horse.") == b"<redacted>, <redacted>."
    assert (len(known), files_holding("hunter2", tmp_path)) == (2, [])
