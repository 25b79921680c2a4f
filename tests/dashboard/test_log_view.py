from hypothesis import given
from hypothesis import strategies as st

from skyiac.client.log_merge import Prefixes
from skyiac.client.logs import Batch, Chunk, Stream
from skyiac.dashboard.log_view import LogView


def shown(*writes, ranks=False, skipped=()):
    """The lines, and the notice of what is left out. Each write is a rank and bytes."""
    view = LogView(Prefixes(ranks=ranks, setups=True))
    view.add(Batch([], skipped=[Stream(1, "run", rank, 2) for rank in skipped]))
    for rank, data in writes:
        view.add(Batch([Chunk(Stream(1, "run", rank, 2), 0, data)]))
    view.finish()
    changes = view.changes()
    return [text for _, text in changes["lines"]], changes["omission"]


def test_long_progress_bars_do_not_push_an_error_out():
    bar = b"".join(b"\r%d %s" % (step, b"#" * 100) for step in range(20_000)) + b"\n"
    last = f"19999 {'#' * 100}"
    assert shown((0, b"Error\n" + bar + bar)) == (["Error", last, last], None)


@given(st.integers(0, 40))
def test_it_does_not_matter_where_the_bytes_are_cut(cut):
    data = "\x1b[31mé\x1b[0m\r\n1%\r2%\r\x1b[0m\r\n\nend".encode()
    assert shown((0, data[:cut]), (0, data[cut:])) == (["é", "2%", "", "end"], None)


def test_a_long_line_keeps_both_ends_and_says_how_much_lay_between():
    (line,), _ = shown((0, b"start" + b"." * 50_000), (0, b"." * 50_000 + b"Error\n"))
    assert line.replace(".", "") == "start [80,010 characters left out] Error"


def test_a_rank_that_prints_much_loses_only_its_own_lines_and_that_is_said():
    lines, omission = shown((0, b"Error\n"), (1, b"".join(b"%d\n" % n for n in range(100_000))), ranks=True)
    assert (lines[0], lines[-1]) == ("(rank 0) Error", "(rank 1) 99999")
    assert len(lines) <= 10_001
    assert omission.startswith("Earlier lines of rank 1 are left out.")


def test_what_the_tail_skipped_is_said_too():
    assert shown((0, b"last\n"), skipped=[0])[1].startswith("Earlier lines are left out.")


def test_each_rank_has_its_own_partial_line_until_that_ends():
    view, streams = LogView(Prefixes(ranks=True, setups=True)), [Stream(1, "run", rank, 2) for rank in (0, 1)]
    view.add(Batch([Chunk(streams[1], 0, b"loading"), Chunk(streams[0], 0, b"1%\r2%")]))
    assert view.changes()["partial"] == ["(rank 0) 2%", "(rank 1) loading"]
    view.add(Batch([Chunk(streams[1], 0, b" done\n")]))
    changes = view.changes()
    assert (changes["lines"], changes["partial"]) == ([(1, "(rank 1) loading done")], ["(rank 0) 2%"])
    assert view.changes()["lines"] == []
