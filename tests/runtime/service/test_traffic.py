import pytest


@pytest.mark.parametrize("has_gateways", [False, True])
def test_basic(front, start):
    a, b = start(2)
    front.serve(a.route(), b.route(), balancing="round_robin", token="abc")
    assert front.get().status_code == 401
    h = {"Authorization": "Bearer abc"}
    assert {front.post(headers=h).text for _ in range(4)} == {"1", "2"}
    assert {front.get(headers=h).text for _ in range(4)} == {"1", "2"}
    print(a.requests, front.report())
