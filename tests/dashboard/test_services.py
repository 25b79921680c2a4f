from tests.support.dashboard import running_dashboard
from tests.support.parents import private_store, put_cluster, put_front, put_member, put_replica


def test_children_follow_their_parent_and_a_service_s_jobs_cannot_be_cancelled(skyiac):
    store = private_store()
    put_front(store)
    put_replica(store, 10, version=2)
    put_replica(store, 9)
    put_cluster(store, "chat-eval")
    put_member(store, "client")

    with running_dashboard(skyiac, env={"SKYIAC_PULUMI": "/no/such/engine"}) as dashboard:
        clusters = dashboard.get("/api/overview").json["clusters"]
        replica = dashboard.get("/api/clusters/chat.10").json
        refusal = dashboard.post("/api/clusters/chat.9/jobs/1/cancel")

    assert [(each["name"], each["parent"], "serving" in each) for each in clusters] == [
        ("chat", None, True),
        ("chat.9", "chat", True),
        ("chat.10", "chat", True),
        ("chat-eval", None, False),
        ("rl.client", "rl", False),
    ]
    assert (replica["serving"], replica["version"]) == ("UNKNOWN", 2)
    assert refusal.status == 409
    assert "its jobs must keep running" in refusal.text
