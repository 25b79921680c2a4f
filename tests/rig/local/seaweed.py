"""A real S3 server, in a network namespace with only loopback. The test, and all it starts, is in there too."""

import json
import subprocess
from contextlib import contextmanager, suppress
from urllib.request import Request, urlopen

from tests.rig.local.tools import tool
from tests.support.network import loopback_only
from tests.support.waiting import eventually


class S3:
    env = {  # noqa: RUF012
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }

    read_only = env | {"AWS_ACCESS_KEY_ID": "reader", "AWS_SECRET_ACCESS_KEY": "reader"}

    def __init__(self, address="127.0.0.1"):
        self._endpoint = f"{address}:8333"

    def backend(self, prefix):
        return f"s3://state/{prefix}?endpoint={self._endpoint}&disableSSL=true&s3ForcePathStyle=true"

    def put(self, key, text):
        urlopen(
            Request(
                f"http://{self._endpoint}/state/{key}".rstrip("/"),
                text.encode(),
                {"Content-Type": "text/plain"},
                method="PUT",
            )
        ).close()

    def accepts_writes(self):
        with suppress(OSError):
            self.put("", "")
        with suppress(OSError):
            self.put("probe", "ready")
            return True


@contextmanager
def running_s3(directory):
    with loopback_only(), serving_s3("127.0.0.1", directory) as s3:
        yield s3


@contextmanager
def serving_s3(address, directory):
    """`address` must be in a network of the rig's own."""
    rights = ["Admin", "Read", "Write", "List"]
    keyed = {"name": "test", "credentials": [{"accessKey": "test", "secretKey": "test"}], "actions": rights}
    reader = {
        "name": "reader",
        "credentials": [{"accessKey": "reader", "secretKey": "reader"}],
        "actions": ["Read", "List"],
    }
    identities = [keyed, reader, {"name": "anonymous", "actions": rights}]
    (directory / "s3.json").write_text(json.dumps({"identities": identities}))
    command = [
        # It makes sockets with fixed names in /tmp, through which two servers would talk to each other.
        *("unshare", "--mount", "sh", "-c", 'mount --bind . /tmp && cd /tmp && exec "$@"', "sh"),
        tool("weed"),
        "server",
        f"-ip={address}",
        "-dir=.",
        "-master.volumeSizeLimitMB=16",
        "-s3",
        "-s3.config=s3.json",
    ]
    with open(directory / "log", "w") as log:
        server = subprocess.Popen(command, cwd=directory, stdout=log, stderr=log)
        try:
            eventually(S3(address).accepts_writes, timeout=180)
            yield S3(address)
        finally:
            server.kill()
            server.wait()
