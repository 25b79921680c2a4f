"""Replicas on fixed hosts, as in an SSH pool."""

from skyiac.state.service_summary import Template
from tests.lifecycle.service.examples import cluster, decide, draining, ready, spec

HOSTS = tuple(Template("ssh/lab", hosts=frozenset([name])) for name in "abc")
UPDATE = {"version": 2, "is_proven": False}


def hosts_of(changes):
    return sorted(index for each in changes.add for index in each.templates)


def test_new_replicas_share_no_host_with_each_other_or_with_one_that_exists():
    assert hosts_of(decide(spec(3, templates=HOSTS))) == [0, 1, 2]
    existing = ready(1, place=HOSTS[0]), cluster(2, "DELETING", place=HOSTS[2])

    assert hosts_of(decide(spec(2, templates=HOSTS), *existing, **UPDATE)) == [1]


def test_an_update_that_finds_every_host_taken_gives_up_one_old_replica():
    pair = Template("ssh/lab", hosts=frozenset("ab"))

    changes = decide(spec(1, templates=HOSTS[:2]), ready(1, place=pair), **UPDATE)

    assert (changes.add, draining(changes)) == ((), [1])


def test_a_replacement_tries_the_next_host():
    assert [hosts_of(decide(spec(1, templates=HOSTS), last_id=last)) for last in range(3)] == [[0], [1], [2]]
