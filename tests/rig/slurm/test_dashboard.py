"""The dashboard in Chromium, from a pending allocation to a running one."""

import pytest
from playwright.sync_api import expect

from tests.rig.dashboard.browser import chromium
from tests.rig.slurm.tasks import CLUSTER, FILE, write_task
from tests.support.dashboard import running_dashboard


@pytest.mark.full
def test_an_open_page_manages_a_pending_queue_and_follows_it_into_the_allocation(skyiac, site):
    expect.set_options(timeout=120_000)
    write_task(skyiac, run="echo ran on $(hostname)")
    with running_dashboard(skyiac) as dashboard, chromium() as browser:
        page = browser.new_page()
        with site.occupied():
            skyiac("up", FILE, "-y", "-d")
            skyiac("exec", CLUSTER, "-d", "--", "echo never")
            page.goto(dashboard.address)
            expect(page.locator(".tiles")).to_contain_text("2 waiting")

            page.get_by_role("link", name=CLUSTER, exact=True).click()
            expect(page.locator(".notice")).to_contain_text("is pending (Resources)")
            expect(page.get_by_role("region", name="GPUs")).to_have_count(0)
            page.get_by_role("button", name="Cancel job 2").click()
            page.get_by_role("dialog").get_by_role("button").last.click()
            expect(page.get_by_role("status")).to_have_text("Cancelled job 2.")
            page.get_by_role("region", name="Queue").get_by_role("link", name=CLUSTER).click()

        expect(page.locator("main")).to_contain_text("ran on node1")
        expect(page.locator(".title")).to_contain_text("Succeeded")
    assert [job["status"] for job in skyiac.jobs(CLUSTER).values()] == ["SUCCEEDED", "CANCELLED"]
