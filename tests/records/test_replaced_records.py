"""A command reads a record while another saves the same queue again."""

import pytest

from skyiac.client.selection import Selection
from skyiac.deploy.job_records.save import save
from skyiac.deploy.job_records.saved_client import SavedClient
from skyiac.deploy.job_records.saved_queue import SavedQueue
from skyiac.errors import SkyiacError
from skyiac.state.backend import Backend
from skyiac.state.context import OperationContext
from skyiac.state.job_catalog import FOLDER
from skyiac.state.store import Store
from tests.support.agents import running_cluster
from tests.support.lifecycle import record, state


def first_log(saved):
    client = SavedClient(saved, "lab", "")
    client.select(Selection([range(1, 2)]))
    return b"".join(client.logs(1))


def test_a_replaced_record_leads_to_the_next_and_only_deleted_logs_are_called_so(tmp_path):
    store = Store(Backend(f"file://{tmp_path / 'state'}"), OperationContext(tmp_path))
    with running_cluster(tmp_path / "cluster") as cluster:

        def save_now():
            return save(store, state(record()), cluster.nodes[0])

        cluster.until(cluster.submit("echo ran"), "SUCCEEDED")
        first, second = save_now(), save_now()
        assert first_log(first) == b"ran\n"
        assert SavedQueue.read(first.entry, store.backend).entry == second.entry

        cluster.until(cluster.submit("echo again"), "SUCCEEDED")
        third = save_now()

    with pytest.raises(SkyiacError, match="has just been replaced"):
        first_log(first)
    third.entry.objects.delete(f"{FOLDER}/{third.entry.logs_name}")
    with pytest.raises(SkyiacError, match="were deleted, to keep the records within their size"):
        first_log(third)
