from skyiac.deploy.job_records.retention import to_delete
from skyiac.state.job_catalog import Limits, entries_in

DAY = 86400
NOW = 200 * DAY


def record(queue, day, logs=10, days=1, max_bytes=1):
    stamp = day * DAY * 1000
    return {f"c@{queue}@{stamp}@{stamp}@{days}@{max_bytes}.jobs": 1, f"c@{queue}@{stamp}.logs": logs}


def doomed(sizes, in_use=(), max_bytes=1000):
    return to_delete(entries_in(None, sizes), sizes, in_use, NOW, Limits(90, max_bytes))


def test_a_record_goes_after_its_days_unless_its_cluster_still_exists():
    old, stopped, recent = record("a", 109), record("b", 100), record("c", 111)
    assert doomed(old | stopped | recent, in_use={"b"}) == list(old)


def test_over_the_size_the_oldest_logs_go_first_and_records_last():
    first, second = record("a", 150), record("b", 160)
    (first_jobs, first_logs), (_, second_logs) = first, second
    assert doomed(second | first, max_bytes=22) == []
    assert doomed(second | first, max_bytes=21) == [first_logs]
    assert doomed(second | first, max_bytes=1) == [first_logs, second_logs, first_jobs]


def test_an_earlier_save_of_a_queue_goes_and_so_do_the_logs_of_a_killed_one_after_a_day():
    earlier, later = record("a", 150), record("a", 160)
    (_, abandoned), (_, under_way) = record("b", 198), record("a", 200)
    assert doomed(earlier | later | {abandoned: 5, under_way: 5}, in_use={"a"}) == [*earlier, abandoned]


def test_a_record_that_was_closed_later_keeps_the_logs_that_it_names():
    stopped = record("a", 50)
    jobs, _ = stopped
    assert doomed(stopped | {f"c@a@{50 * DAY * 1000}@{199 * DAY * 1000}@1@1.jobs": 1}) == [jobs]


def test_a_narrower_config_deletes_nothing_that_was_saved_under_a_wider_one():
    for_a_year, usual = record("a", 10, days=365), record("b", 20)
    assert doomed(for_a_year | usual) == list(usual)
    large, small = record("a", 150, logs=5000, max_bytes=9000), record("b", 160)
    assert doomed(large | small) == []
    expired, too_large = record("a", 10, max_bytes=9000), record("b", 160, logs=5000)
    assert doomed(expired | too_large) == [*expired, list(too_large)[1]]


def test_what_is_no_record_is_left():
    assert doomed({"README": 10**9, "c@a@1.future": 1}) == []
