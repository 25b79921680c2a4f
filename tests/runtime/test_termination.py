"""The choice of signals, from a table of processes. `tests/runtime/agent/test_stopping.py` has the real ones."""

from signal import SIGCONT, SIGHUP, SIGSTOP, SIGTERM

from hypothesis import given
from hypothesis import strategies as st

from skyiac.runtime.process_table import OpenFile, Process
from skyiac.runtime.termination import Termination

GRACE = 30
WRITES, READS = (OpenFile(1, "pipe:[1]", is_writable=True),), (OpenFile(0, "pipe:[1]", is_writable=False),)


def process(pid, parent, **fields):
    return Process(pid, parent, **{"group": 1, "session": 1, **fields})


SCRIPT = process(1, 0, is_shell=True)
TRAINER = process(2, 1, catches_term=True, files=WRITES)
TEE = process(3, 1, files=READS)


def test_without_a_handler_all_get_sigterm_at_once_and_parents_first():
    table = [TEE, TRAINER._replace(catches_term=False), SCRIPT]
    assert Termination(0, GRACE).signals(table, 0) == [(1, SIGTERM), (3, SIGTERM), (2, SIGTERM)]


def test_a_handler_keeps_its_workers_and_its_reader_until_it_has_exited():
    termination, worker = Termination(0, GRACE), process(4, 2, is_fork=True, catches_term=True)
    assert termination.signals([SCRIPT, TRAINER, TEE, worker], 0) == [(1, SIGSTOP), (2, SIGTERM)]
    assert termination.signals([SCRIPT, TRAINER._replace(catches_term=False), TEE, worker], 25) == []
    assert termination.signals([SCRIPT, TEE, worker._replace(parent=0)], 26) == [(4, SIGTERM)]
    assert termination.signals([SCRIPT, TEE], 28) == [(1, SIGTERM), (3, SIGTERM), (1, SIGCONT)]


def test_a_trainer_at_the_end_of_a_pipeline_does_not_wait_for_its_input_to_end():
    table = [SCRIPT, process(2, 1, files=WRITES), process(3, 1, catches_term=True, files=READS)]
    assert (3, SIGTERM) in Termination(0, GRACE).signals(table, 0)


def test_a_reader_that_handles_sigterm_too_waits_for_as_long_as_its_writer_saves():
    termination, reader = Termination(0, GRACE), TEE._replace(catches_term=True)
    assert not any((3, SIGTERM) in termination.signals([SCRIPT, TRAINER, reader], now) for now in (0, 15, 25))
    assert (3, SIGTERM) in termination.signals([SCRIPT, reader], 27)


def test_handlers_that_read_from_each_other_get_sigterm_halfway():
    back = [OpenFile(1, "pipe:[2]", is_writable=True), OpenFile(0, "pipe:[2]", is_writable=False)]
    table = [
        SCRIPT,
        TRAINER._replace(files=(*WRITES, back[1])),
        process(3, 1, catches_term=True, files=(*READS, back[0])),
    ]
    termination = Termination(0, GRACE)
    assert [(3, SIGTERM) in termination.signals(table, now) for now in (0, 14, 15)] == [False, False, True]


def test_a_forwarded_signal_is_not_repeated_and_a_swallowed_one_is_sent_halfway():
    launcher, child = process(1, 0, catches_term=True), process(2, 1, catches_term=True)
    stopped = child._replace(is_stopped=True)
    forwarded, swallowed = Termination(0, GRACE), Termination(0, GRACE)
    for termination in (forwarded, swallowed):
        assert termination.signals([launcher, child], 0) == [(2, SIGSTOP)]
        assert termination.signals([launcher, stopped], 0) == [(1, SIGTERM)]
    # The two signals merge, since the first is still pending.
    assert forwarded.signals([launcher, stopped._replace(has_pending_term=True)], 0.1) == [(2, SIGTERM), (2, SIGCONT)]
    assert forwarded.signals([launcher, child], 20) == []
    assert swallowed.signals([launcher, stopped], 1) == [(2, SIGCONT)]
    assert [swallowed.signals([launcher, child], now) for now in (14, 15)] == [[], [(2, SIGTERM)]]


def test_what_a_handler_starts_in_order_to_save_is_left_alone():
    termination = Termination(0, GRACE)
    termination.signals([SCRIPT, TRAINER], 0)
    assert termination.signals([SCRIPT, TRAINER, process(5, 2, name="rclone", catches_term=True)], 29) == []


def test_nothing_is_paused_in_a_group_that_its_parents_exit_would_orphan():
    table = [process(1, 0, catches_term=True), process(2, 1, catches_term=True, group=2)]
    assert Termination(0, GRACE).signals(table, 0) == [(1, SIGTERM)]


def test_a_stopped_process_is_continued_to_get_sigterm():
    assert Termination(0, GRACE).signals([SCRIPT._replace(is_stopped=True)], 0) == [(1, SIGTERM), (1, SIGCONT)]


def test_an_interactive_shell_is_hung_up_only_once_its_command_has_saved():
    shell = SCRIPT._replace(ignores_term=True, files=(OpenFile(0, "/dev/pts/3", is_writable=True),))
    termination = Termination(0, GRACE)
    before = [termination.signals([shell, TRAINER], now) for now in (0, 5)] + [termination.signals([shell], 6)]
    assert all((1, SIGHUP) not in signals for signals in before)
    assert (1, SIGHUP) in termination.signals([shell], 7)


@st.composite
def tables(draw):
    flags = ("is_shell", "is_fork", "catches_term")
    return [
        process(
            pid,
            draw(st.integers(0, pid - 1)),
            files=draw(st.sampled_from([(), WRITES, READS])),
            **{flag: draw(st.booleans()) for flag in flags},
        )
        for pid in range(1, draw(st.integers(1, 8)) + 1)
    ]


@given(tables())
def test_processes_that_exit_on_sigterm_are_all_gone_before_sigkill(table):
    termination, alive, pending = Termination(0, 300), {each.pid: each for each in table}, set()
    for now in range(300):
        for pid, number in termination.signals(list(alive.values()), now):
            if number == SIGTERM:
                pending.add(pid)
            else:
                alive[pid] = alive[pid]._replace(is_stopped=number == SIGSTOP)
        alive = {pid: each for pid, each in alive.items() if each.is_stopped or pid not in pending}
    assert alive == {}
