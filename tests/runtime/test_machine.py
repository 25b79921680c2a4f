from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from skyiac.runtime.machine import claims
from skyiac.runtime.machine.container import machine_options
from skyiac.runtime.machine.logind import kills_processes_of
from skyiac.runtime.wire import AgentError

HARDWARE = {"cpus": 8, "memory_gib": 32, "devices": [["H100", str(index)] for index in range(4)]}


@pytest.fixture(autouse=True)
def _own_host(tmp_path, monkeypatch):
    monkeypatch.setattr(claims, "DIRECTORY", str(tmp_path))


def take(key, count=0, cpus=0, kind="h100", hardware=HARDWARE, is_busy=False):
    share = {"accelerator": kind, "count": count, "cpus": cpus, "memory_gib": 0}
    try:
        return [device for _, device in claims.claim(key, key, hardware, share, is_busy=is_busy)]
    except AgentError:
        return None


def test_concurrent_claims_share_no_gpu():
    with ThreadPoolExecutor(12) as pool:
        granted = list(filter(None, pool.map(take, "abcdefghijkl", [1] * 12)))
    assert sorted(granted) == [["0"], ["1"], ["2"], ["3"]]


def test_a_claim_grows_around_what_it_holds_or_stays_as_it_was():
    assert [take("a", 2), take("b", 1, cpus=6)] == [["0", "1"], ["2"]]
    assert [take("b", 3), take("c", cpus=3), take("b", 1, cpus=6)] == [None, None, ["2"]]
    claims.release("a")
    assert take("b", 2) == ["0", "2"]


def test_a_node_whose_jobs_run_gives_up_no_gpu_for_fewer_or_for_another_kind():
    mixed = {**HARDWARE, "devices": [["H100", "0"], ["H100", "1"], ["L4", "2"]]}
    assert take("a", 1, hardware=mixed) == ["0"]
    assert take("a", 1, kind="l4", hardware=mixed, is_busy=True) is None
    assert take("a", 2, hardware=mixed, is_busy=True) == ["0", "1"]
    assert take("a", 1, hardware=mixed, is_busy=True) is None
    assert take("a", 1, kind="l4", hardware=mixed) == ["2"]


def test_a_malformed_claim_is_ignored(tmp_path):
    for number, text in enumerate(["", "[]", '{"devices": 1}']):
        (tmp_path / f"skyiac-claim-{number}.json").write_text(text)
    assert take("a", 4) == ["0", "1", "2", "3"]


def test_a_container_gets_infiniband_where_there_is_any_and_no_gpu_that_the_node_lacks(tmp_path):
    settings = SimpleNamespace(home="/h", rank=0, members=[SimpleNamespace(memory_gib=2)])
    without, with_fabric = (machine_options(settings, [], str(path)) for path in (tmp_path / "none", tmp_path))
    assert set(with_fabric) - set(without) == {f"--device={tmp_path}", "--cap-add=IPC_LOCK", "--ulimit=memlock=-1"}
    assert {"--env=NVIDIA_VISIBLE_DEVICES=void", "--shm-size=2048m"} <= set(without)


@pytest.mark.parametrize(
    ("settings", "killed"),
    [
        ({"KillUserProcesses": "no"}, []),
        ({"KillUserProcesses": "yes"}, ["ann", "bob"]),
        ({"KillUserProcesses": "yes", "KillExcludeUsers": "ann eve"}, ["bob", "root"]),
        ({"KillUserProcesses": "no", "KillOnlyUsers": "ann"}, ["ann"]),
    ],
)
def test_whose_processes_logind_kills_at_logout(settings, killed):
    assert [user for user in ("ann", "bob", "root") if kills_processes_of(user, settings)] == killed
