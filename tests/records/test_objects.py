import io
import stat

import pytest

from skyiac.errors import SkyiacError
from skyiac.state.backend import Backend
from skyiac.state.bucket_objects import azure_options, s3_address
from skyiac.state.job_catalog import Catalog
from skyiac.state.object_location import own_store, shared_store
from tests.support.objects import check_store


def test_a_directory(tmp_path):
    check_store(shared_store(Backend(f"file://{tmp_path}")))


@pytest.mark.parametrize(("backend", "folder", "file"), [(0o755, 0o700, 0o600), (0o775, 0o2770, 0o660)])
def test_only_those_who_may_write_to_the_backend_can_read_its_store(tmp_path, backend, folder, file):
    tmp_path.chmod(backend)
    shared_store(Backend(f"file://{tmp_path}")).put("records/a", io.BytesIO(b"text"))
    modes = [stat.S_IMODE((tmp_path / ".skyiac" / path).stat().st_mode) for path in ("records", "records/a")]
    assert modes == [folder, file]


def test_where_the_store_is():
    assert str(shared_store(Backend("gs://bucket/team/"))) == "gs://bucket/team/.skyiac"
    assert shared_store(Backend("https://api.pulumi.com")) is None
    assert str(shared_store(Backend("https://api.pulumi.com", store_url="s3://b/p?region=x"))) == "s3://b/p"
    with pytest.raises(SkyiacError, match="cannot be a ftp:// URL"):
        shared_store(Backend("s3://bucket", store_url="ftp://host"))


def test_a_store_that_is_set_wrongly_leaves_this_machines_within_reach(tmp_path, monkeypatch):
    monkeypatch.setenv("SKYIAC_HOME", str(tmp_path))
    backend = Backend("s3://bucket", store_url="ftp://host")
    own_store(backend).put("records/lab@abc@1@1@90@1.jobs", io.BytesIO())
    catalog = Catalog.read(backend)
    assert ([entry.cluster for entry in catalog.entries], catalog.failure.code) == (["lab"], "invalid-value")


def test_a_backends_url_is_read_as_the_engine_reads_it():
    assert s3_address({"endpoint": "minio:9000", "disableSSL": "true"}) == {"endpoint": "http://minio:9000"}
    assert s3_address({"endpoint": "r2.example", "region": "auto", "awssdk": "v2"}) == {
        "endpoint": "https://r2.example",
        "region": "auto",
    }
    assert azure_options({"storage_account": "a"}, {}) == {"account_name": "a", "use_azure_cli": False}
    text = "DefaultEndpointsProtocol=https;AccountName=c;AccountKey=a2V5==;EndpointSuffix=core.chinacloudapi.cn"
    assert azure_options({}, {"AZURE_STORAGE_CONNECTION_STRING": text}) == {
        "account_name": "c",
        "account_key": "a2V5==",
        "endpoint": "https://c.blob.core.chinacloudapi.cn",
    }
    env = {"AZURE_STORAGE_ACCOUNT": "b", "AZURE_STORAGE_KEY": "k"}
    assert azure_options({}, env) == {"account_name": "b", "account_key": "k"}
