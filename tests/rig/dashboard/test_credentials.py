import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect


@pytest.fixture
def neighbour():
    """Another server on this address, which keeps the headers that it is sent."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.received.append(self.headers)
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(b"<h1>neighbour</h1>")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received = []
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def test_another_server_on_the_same_address_is_sent_no_credential(page, visit, dashboard, neighbour):
    visit("clusters/train/jobs/1")
    expect(page.get_by_role("log")).to_contain_text("hello from 0")
    page.evaluate("address => location.assign(address)", f"http://127.0.0.1:{neighbour.server_port}/")
    expect(page.get_by_role("heading")).to_have_text("neighbour")

    sent = "".join(map(str, neighbour.received))
    assert "Host" in sent
    assert [each for each in ("Cookie", "Authorization", dashboard.origin, dashboard.token) if each in sent] == []
    assert page.context.cookies() == []
    assert page.evaluate("localStorage.length + sessionStorage.length") == 0


def test_a_link_works_in_a_new_tab_and_holds_no_token(page, visit, dashboard):
    visit("clusters/train/jobs/1")
    download = page.get_by_role("link", name="Download all").get_attribute("href")
    assert dashboard.token not in page.url + page.content()
    assert "hello from 1" in dashboard.request(download).text

    tab = page.context.new_page()
    tab.goto(page.url)
    expect(tab.get_by_role("log")).to_contain_text("hello from 0")
    assert tab.url == page.url


def test_a_stored_token_that_is_no_longer_good_leads_to_the_form(page, dashboard):
    page.goto(dashboard.origin)
    page.evaluate("localStorage.setItem('token', 'of-an-earlier-server')")
    with page.expect_response(lambda response: "of-an-earlier-server" in response.url):
        page.reload()
    expect(page.get_by_label("Token")).to_be_visible()
