"""A page shows no old fact as a current one."""

import re

from playwright.sync_api import expect

from skyiac import JobSpec
from tests.support.cli import local_task
from tests.support.dashboard import running_dashboard
from tests.support.lifetime import await_autostop
from tests.support.states import edit_stack, priced

SET_HIDDEN = """hidden => {
    Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
}"""


def fact(page, name):
    return page.locator(".facts > div", has=page.get_by_text(name, exact=True)).locator("dd")


def expect_unknown_job(page):
    expect(page.locator(".title .badge")).to_have_text("Unknown")
    expect(page.locator(".notice")).to_contain_text("Last seen running")
    expect(fact(page, "Ran for")).not_to_contain_text(re.compile(r"\d"))
    expect(page.get_by_role("button", name="Cancel")).to_have_count(0)


def test_an_autostop_ends_the_jobs_clock_and_the_running_price(page, skyiac):
    skyiac("up", "-y", "-d", skyiac.write("dev.yaml", local_task("dev", run="sleep 600")))
    with running_dashboard(skyiac) as dashboard:
        page.goto(f"{dashboard.address}#/clusters/dev/jobs/1")
        expect(page.locator(".title .badge")).to_have_text("Running")
        skyiac("autostop", "dev", "-i", "0", "--wait-for", "none")
        await_autostop(skyiac, "dev")
        expect(page.get_by_role("alert")).to_contain_text("has stopped")
        expect_unknown_job(page)

        edit_stack(skyiac, "dev", priced(3600, hours=1, cost={"hourly": 3600, "while_stopped": 0}))
        spent = skyiac.json("cost")["total"]["spent"]
        page.goto(f"{dashboard.origin}/#/")
        expect(page.locator("tbody tr")).to_have_text(re.compile(r"dev.*Stopped.*\$0\.00/h"))
        expect(page.locator(".tiles b")).to_have_text(["$0.00/h", f"${spent:,.2f}", "0 of 1", "0"])
        page.get_by_role("link", name="dev").click()
        expect(fact(page, "Cost")).to_have_text(f"$0.00/h${spent:,.2f} so far")


def test_nothing_shows_as_running_once_the_server_is_gone(page, user, client):
    job = client.submit(JobSpec("sleep 600", accelerator_count=1))
    cluster, overview = page.context.new_page(), page.context.new_page()
    with running_dashboard(user) as dashboard:
        for tab, path in [(page, f"clusters/train/jobs/{job}"), (cluster, "clusters/train"), (overview, "")]:
            tab.goto(f"{dashboard.address}#/{path}")
            expect(tab.locator(".badge, td").filter(has_text=re.compile("Running|1 running")).first).to_be_visible()
    expect_unknown_job(page)
    expect(cluster.locator(".badge")).to_have_text(["Unknown", "Unknown"])
    expect(cluster.locator(".bar")).to_have_count(0)
    expect(overview.locator("tbody tr").first).to_contain_text("last seen up")
    expect(overview.locator(".tiles b").last).not_to_contain_text(re.compile(r"\d"))


def test_a_page_never_mixes_two_clusters_of_one_name(page, skyiac):
    def bring_up(name):
        task = local_task(name, run=f"echo log of {name}; sleep 600")
        skyiac("up", "-y", "-d", "-c", "dev", skyiac.write("task.yaml", task))

    bring_up("old")
    with running_dashboard(skyiac) as dashboard:
        page.goto(f"{dashboard.address}#/clusters/dev/jobs/1")
        expect(page.get_by_role("log")).to_have_text("log of old")
        download = page.get_by_role("link", name="Download all").get_attribute("href")
        page.get_by_role("button", name="Cancel job 1").click()
        with page.expect_response(re.compile("/jobs/1$")):  # The last poll.
            page.evaluate(SET_HIDDEN, True)
        skyiac("down", "dev", "-y")
        bring_up("new")

        page.get_by_role("dialog").get_by_role("button", name="Cancel job").click()
        expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("queue was replaced")
        assert dashboard.request(download).json["error"]["code"] == "queue-replaced"
        expect(page.locator("h1")).to_have_text("old")
        expect(page.locator("#log")).to_have_text("log of old")

        page.evaluate(SET_HIDDEN, False)
        expect(page.get_by_role("heading", level=1)).to_have_text("new")
        expect(page.get_by_role("log")).to_have_text("log of new")
        expect(page.locator(".notice")).to_contain_text("was replaced")
        assert skyiac.jobs("dev")[1]["status"] == "RUNNING"
