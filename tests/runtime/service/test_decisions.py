"""The pure parts of a front."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skyiac.runtime.service import discovery, files
from skyiac.runtime.service.load import LoadHistory, Reading


@pytest.mark.parametrize(
    ("weights", "copies"),
    [([], []), ([5, 5], [1, 1]), ([10, 2.5], [4, 1]), ([3, 2], [3, 2]), ([1, 1.05], [1, 1]), ([1000, 1], [32, 1])],
)
def test_weights_become_the_fewest_copies_in_about_their_ratio(weights, copies):
    assert list(discovery.copies_for(dict(enumerate(weights))).values()) == copies


def test_the_records_of_many_weighted_replicas_fit_in_one_answer():
    copies = discovery.copies_for({100_000 + n: 1000 if n else 1 for n in range(200)})
    upstreams = [each for n, count in copies.items() for each in discovery.upstreams_of(n, "::1", 80, count)]
    query = bytes(12) + b"\x08replicas\x07invalid\0" + b"\0\x21\0\x01"

    answer = discovery._answer(query, lambda: upstreams)

    assert int.from_bytes(answer[6:8], "big") == len(upstreams)
    assert len(answer) < 1 << 16


def test_a_replicas_requests_are_summed_over_its_copies_and_counted_once():
    names = [each.name for each in discovery.upstreams_of(7, "10.0.0.1", 80, 2)]
    listed = [(names[0], 2), (names[0], 2), (names[1], 1), ("nobody.invalid.", 5), ("unix/retry.sock", 1)]
    upstreams = json.dumps([{"address": f"{name}:80", "num_requests": count} for name, count in listed])

    reading = Reading.parse('caddy_http_requests_in_flight{handler="headers",server="public"} 4\n', upstreams)

    assert (reading.by_replica, reading.in_flight, reading.unassigned) == ({7: 3}, 4, 1)


def reading(ended, in_flight=0):
    return Reading(in_flight, ended, ended, {1: in_flight}, in_flight)


def test_the_history_goes_on_across_a_reload_and_leaves_out_a_gap():
    history = LoadHistory([], 0)
    history.add(reading(0), 0, 60)
    history.add(reading(10, 2), 2, 60)
    history.on_reload()
    history.add(reading(3), 4, 60)
    history.on_gap()
    history.on_reload()
    history.add(reading(0), 20, 60)
    history.add(reading(1), 21, 60)

    assert history.rows(22) == [(20, 2, 12, 2), (18, 2, 3, 0), (1, 1, 1, 0)]
    assert LoadHistory(history.rows(22), 100).rows(101) == history.rows(23)


@given(st.lists(st.integers(0, 1000), min_size=1, max_size=20))
def test_the_history_loses_no_request(arrivals):
    history = LoadHistory([], 0)
    for step in range(len(arrivals) + 1):
        history.add(reading(sum(arrivals[:step])), step / 2, 60)

    assert sum(row[2] for row in history.rows(10)) == sum(arrivals)


def test_the_history_is_bounded():
    history = LoadHistory([], 0)
    for step in range(10_000):
        history.add(reading(step), step, 2400)

    rows = history.rows(9999)
    assert len(rows) <= 242
    assert 2390 <= rows[0][0] <= 2400


def test_a_file_of_a_later_format_or_a_damaged_one_is_not_read(tmp_path):
    path = tmp_path / "config.json"
    files.store(str(path), {"a": 1})
    assert (files.load(str(path)), path.stat().st_mode & 0o077) == ({"a": 1}, 0)

    for text in ('{"format": 2, "content": {}}', "[]", "{"):
        path.write_text(text)
        assert files.load(str(path)) is None
