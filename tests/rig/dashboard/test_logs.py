from playwright.sync_api import expect

from skyiac import JobSpec
from tests.support.agents import Gate
from tests.support.waiting import eventually


def lines_once_ended(page):
    expect(page.locator(".log-state")).to_have_text("Ended")
    return page.get_by_role("log").text_content().splitlines()


def test_long_progress_bars_do_not_push_an_error_out(page, visit, client):
    bar = r"printf '\r%0100d' $(seq 20000); echo"
    (job,) = client.wait([client.submit(JobSpec(f"echo Error; {bar}; {bar}"))])
    visit(f"clusters/train/jobs/{job.id}")
    assert lines_once_ended(page) == ["Error", f"{20000:0100}", f"{20000:0100}"]


def test_every_rank_is_shown_and_what_is_left_out_is_marked(page, visit, client, tmp_path):
    gate = Gate(tmp_path / "gate")
    script = rf"""[ $SKYPILOT_NODE_RANK = 0 ] || {{ {gate.wait}; }}
        printf '%0400d\n' $(seq 3000); echo last of $SKYPILOT_NODE_RANK"""
    job = client.submit(JobSpec(script, num_nodes=2))
    eventually(lambda: b"last of 0" in b"".join(client.logs(job, follow=False, tail=1)))
    gate.open()
    client.wait([job])
    visit(f"clusters/train/jobs/{job}")
    notice, *lines = lines_once_ended(page)
    assert notice.startswith("Earlier lines of ranks 0, 1 are left out")
    assert [line for line in lines if "last" in line] == ["(rank 0) last of 0", "(rank 1) last of 1"]
    assert lines == sorted(lines)


def test_ranks_are_in_time_order_and_each_shows_its_partial_line(page, visit, client, tmp_path):
    gates = [Gate(tmp_path / str(number)) for number in range(5)]
    turns = [f"[ $SKYPILOT_NODE_RANK = {n % 2} ] || {{ {gates[n].wait}; echo turn {n}; }}" for n in range(4)]
    job = client.submit(JobSpec("; ".join([*turns, r"printf '1%%\r2%%'", gates[4].wait, "echo"]), num_nodes=2))
    visit(f"clusters/train/jobs/{job}")
    for number in range(4):
        gates[number].open()
        expect(page.get_by_role("log")).to_contain_text(f"turn {number}")
    expect(page.get_by_role("log")).to_contain_text("(rank 0) 2% (rank 1) 2%")
    gates[4].open()
    client.wait([job])
    page.reload()
    lines = [line for line in lines_once_ended(page) if "turn" in line]
    assert lines == [f"(rank {1 - number % 2}) turn {number}" for number in range(4)]
