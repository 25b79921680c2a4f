import os
import re
import signal
import socket

from playwright.sync_api import expect

from skyiac import JobSpec
from tests.support.agents import Gate
from tests.support.cli import local_task
from tests.support.dashboard import running_dashboard
from tests.support.services import write_service
from tests.support.states import edit_stack, priced
from tests.support.waiting import eventually

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


def hog(client, **spec):
    """A job that holds every GPU until it is cancelled."""
    job = client.submit(JobSpec("sleep 600", accelerator_count=2, num_nodes=2, **spec))
    eventually(lambda: client.job(job).status == "RUNNING")
    return job


def section(page, name):
    return page.get_by_role("region", name=name, exact=True)


def ids_shown(page):
    return section(page, "Queue").locator("tbody td:first-child")


def tab_to(page, target):
    expect(target).to_be_visible()
    for _ in range(40):
        page.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            return
    raise AssertionError(f"the keyboard does not reach {target}")


def test_the_network_has_only_loopback(browser):
    assert [name for _, name in socket.if_nameindex() if not re.match(r"tunl|sit|gre|ip|erspan", name)] == ["lo"]


def test_the_token_opens_it_once_and_leaves_the_address(page, dashboard):
    assert page.goto(dashboard.origin).status == 401
    page.get_by_label("Token").fill(dashboard.token)
    page.keyboard.press("Enter")
    expect(page.get_by_role("link", name="train").first).to_be_visible()
    assert page.url == f"{dashboard.origin}/"
    page.reload()
    expect(section(page, "Clusters")).to_contain_text("train")
    assert page.url == f"{dashboard.origin}/"


def test_it_opens_from_a_redirecting_file(page, dashboard, tmp_path):
    (tmp_path / "open.html").write_text(f'<meta http-equiv="refresh" content="0;url={dashboard.address}">')
    page.goto((tmp_path / "open.html").as_uri())
    expect(section(page, "Clusters")).to_contain_text("train")


def test_the_overview_shows_clusters_and_volumes_with_cost(page, visit, user):
    edit_stack(user, "train", priced(0.25, hours=400, stopped=True, mounts=[]), save_as="resting")
    try:
        visit()
        expect(page.locator(".tiles b")).to_have_text(["$0.25/h", re.compile(r"\$100\.0\d"), "1 of 2", "0"])
        expect(section(page, "Clusters").locator("tbody tr")).to_have_text(
            [re.compile(r"resting.*Stopped.*\$0\.25/h"), re.compile(r"train.*Up.*local.*2 . H100:2.*Idle.*\$0\.00/h")]
        )
        expect(section(page, "Volumes").locator("tbody tr")).to_have_text(re.compile(r"data.*In use.*train.*2 GiB"))

        page.get_by_label("Filter clusters").press_sequentially("stopped")
        expect(section(page, "Clusters").locator("tbody tr")).to_have_count(1)
        expect(page.get_by_label("Filter clusters")).to_be_focused()
        page.get_by_role("link", name="resting").click()
        expect(section(page, "Queue")).to_contain_text("skyiac start resting")
    finally:
        (user.home / "state/.pulumi/stacks/skyiac/resting.json").unlink()


def test_the_queue_gives_order_and_reasons_and_is_run_by_keyboard(page, visit, client):
    running = hog(client)
    first, second = client.submit_many([JobSpec("true", accelerator_count=2, priority=each) for each in (300, 600)])
    visit("clusters/train")
    expect(ids_shown(page)).to_have_text([str(running), str(first), str(second)])
    expect(page.locator("tbody tr").nth(1)).to_contain_text(client.job(first).details)
    expect(page.locator("tbody tr").nth(2)).to_contain_text("600")

    button = page.get_by_role("button", name=f"Priority of job {second}")
    tab_to(page, button)
    page.keyboard.press("Enter")
    page.keyboard.type("7")
    page.keyboard.press("Enter")
    expect(ids_shown(page)).to_have_text([str(running), str(second), str(first)])
    assert client.job(second).priority == 7
    expect(button).to_be_focused()

    tab_to(page, page.get_by_role("button", name=f"Cancel job {first}"))
    for keys in (["Enter", "Escape"], ["Enter", "Enter"]):  # Neither slip of the hand cancels it.
        for key in keys:
            page.keyboard.press(key)
        expect(page.get_by_role("dialog")).to_have_count(0)
    assert client.job(first).status == "PENDING"
    for key in ("Enter", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("status")).to_have_text(f"Cancelled job {first}.")
    expect(ids_shown(page)).to_have_text([str(running), str(second)])
    assert client.job(first).status == "CANCELLED"


def test_a_refused_change_is_explained_in_its_dialog(page, visit, client):
    job = hog(client)
    visit("clusters/train")
    page.get_by_role("button", name=f"Priority of job {job}").click()
    client.wait(client.cancel([job]))
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text(f"Job {job} has ended")


def test_a_long_queue_is_paged(page, visit, client):
    running = hog(client)
    client.submit_many([JobSpec("true", accelerator_count=2)], num_jobs=10_000)
    visit("clusters/train")
    expect(page.locator(".pager")).to_contain_text("of 10,001")
    expect(ids_shown(page)).to_have_text([str(running + index) for index in range(25)])
    page.get_by_role("button", name="Next").click()
    expect(ids_shown(page).first).to_have_text(str(running + 25))
    page.get_by_role("button", name="Last").click()
    expect(ids_shown(page)).to_have_text([str(running + 10_000)])


def test_the_timeline_puts_each_job_on_the_gpu_that_it_held(page, visit, client):
    script = "echo $SKYPILOT_NODE_IPS $CUDA_VISIBLE_DEVICES; sleep 600"
    jobs = client.submit_many([JobSpec(script, "probe", accelerator_count=each) for each in (1, 1, 1, 0.5, 0.5)])
    visit("clusters/train")
    expect(page.locator(".labels div")).to_have_text(["node 0H1000", "node 0H1001", "node 1H1000", "node 1H1001"])
    boxes = []
    for job in jobs:
        address, device = next(client.logs(job)).decode().split()
        rank = [node.ip for node in client.info().nodes].index(address)
        lane = page.locator(".labels div").nth(2 * rank + int(device)).bounding_box()
        boxes.append(page.get_by_role("link", name=re.compile(rf"^Job {job} \(probe\).*Running")).bounding_box())
        assert lane["y"] <= boxes[-1]["y"] < boxes[-1]["y"] + boxes[-1]["height"] <= lane["y"] + lane["height"]
    assert len({box["y"] for box in boxes}) == 5

    tab_to(page, page.locator(".bar").last)
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile(f"/jobs/{jobs[-2]}$"))


def test_a_job_shows_its_yaml_and_each_ranks_log(page, visit):
    visit("clusters/train/jobs/1")
    expect(page.get_by_label("YAML")).to_contain_text("# <b>The</b> first job.")
    expect(page.get_by_role("log")).to_contain_text("(rank 0) hello from 0")
    assert "canary-secret" not in page.content()
    page.get_by_label("Rank").select_option("1")
    expect(page.get_by_role("log")).to_have_text("hello from 1")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download all").click()
    assert download.value.suggested_filename == "train-job-1.log"
    assert download.value.path().read_text() == "hello from 1\n"


def test_the_log_is_live_and_names_and_output_stay_text(page, visit, client, tmp_path):
    gate = Gate(tmp_path / "gate")
    before, after = r"\e[31mred\e[0m\r\n 10%%\r 20%%\r\xc3", r"\xa9 100%%\n\xff\0end"
    script = f"echo '{MARKUP}'; printf '{before}'; {gate.wait}; printf '{after}'"
    job = client.submit(JobSpec(script, MARKUP, accelerator_count=1))
    visit("clusters/train")
    expect(page.locator(".bar").last).to_contain_text(MARKUP)
    page.locator("tbody").get_by_role("link", name=MARKUP).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    expect(page.get_by_role("log")).to_have_text(f"{MARKUP} red 20%")
    expect(page.locator(".log-state")).to_have_text("Live")

    gate.open()
    expect(page.get_by_role("log")).to_have_text(f"{MARKUP} red é 100% \ufffdend")
    expect(page.locator(".log-state")).to_have_text("Ended")
    expect(page.locator(".badge")).to_have_text("Succeeded")
    assert (page.locator("main img, main b").count(), client.job(job).name) == (0, MARKUP)


def test_a_flood_of_output_is_shown_by_its_end(page, visit, client, tmp_path):
    gate = Gate(tmp_path / "gate")
    visit(f"clusters/train/jobs/{client.submit(JobSpec(f'{gate.wait}; seq 2000000'))}")
    expect(page.locator(".log-state")).to_have_text("Live")
    gate.open()
    expect(page.locator(".log-state")).to_have_text("Ended")
    log = page.get_by_role("log")
    assert log.text_content().endswith("\n1999999\n2000000\n")
    assert len(log.text_content()) < 600_000
    expect(log.get_by_text("Earlier lines are left out")).to_be_in_viewport()
    assert log.evaluate("log => log.scrollHeight - log.scrollTop - log.clientHeight") < 2


def test_the_theme_follows_the_system_until_the_user_picks(page, visit):
    def brightness():
        return int(re.search(r"\d+", page.evaluate("getComputedStyle(document.documentElement).backgroundColor"))[0])

    page.emulate_media(color_scheme="dark")
    visit()
    assert brightness() < 30
    page.get_by_role("button", name="Light theme").click()
    page.reload()
    expect(section(page, "Clusters")).to_be_visible()
    assert brightness() > 230


def test_a_phone_needs_no_sideways_scrolling(page, visit):
    page.set_viewport_size({"width": 390, "height": 800})
    for path, last in [("", "Volumes"), ("clusters/train", "GPUs"), ("clusters/train/jobs/1", "Task")]:
        visit(path)
        expect(section(page, last)).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert page.locator(".scroll").evaluate_all("all => all.every(each => each.scrollWidth <= each.clientWidth)")


def test_what_does_not_exist_is_named(page, visit):
    visit("clusters/trian")
    expect(page.get_by_role("alert")).to_have_text("There is no cluster trian. Did you mean train?")
    visit("clusters/train/jobs/999999")
    expect(page.get_by_role("alert")).to_contain_text("has no job 999999")
    visit("clusters/train")
    expect(section(page, "Queue")).to_contain_text("Nothing runs or waits")


def test_a_silent_cluster_is_said_to_be_and_then_comes_back(page, visit, user, client):
    visit("clusters/train")
    expect(section(page, "Queue")).to_contain_text("Nothing runs or waits")
    agent = client.info().pid
    os.kill(agent, signal.SIGSTOP)
    try:
        expect(section(page, "Queue").get_by_role("alert")).to_contain_text("gave no answer")
        expect(page.locator(".title .badge")).to_have_text("Unknown")
    finally:
        os.kill(agent, signal.SIGCONT)
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(page.locator(".title .badge")).to_have_text("Up")


def test_a_new_user_is_told_how_to_begin_and_when_the_server_has_ended(page, skyiac):
    with running_dashboard(skyiac) as dashboard:
        page.goto(dashboard.address)
        expect(section(page, "Clusters")).to_contain_text("skyiac init")
        expect(section(page, "Volumes")).to_contain_text("No volumes")
    expect(page.get_by_role("alert")).to_contain_text("server does not answer")


def test_a_service_shows_its_replicas_and_offers_no_action(page, visit, user):
    user("up", write_service(user, local_task("shown")), "-y")
    try:
        visit()
        replica = section(page, "Clusters").get_by_role("row").filter(has_text="replica of shown, version 1")
        expect(replica).to_contain_text("Ready")

        replica.get_by_role("link").click()

        expect(section(page, "Queue")).to_contain_text("Running")
        expect(section(page, "Queue").get_by_role("button")).to_have_count(0)
    finally:
        user("down", "shown", "-y")
