"""`exec -it`: a job on this terminal."""

from skyiac.client.client import Client
from skyiac.client.jobs import JobSpec
from skyiac.deploy.clusters.connection import Connection


def run_attached(client: Client, connection: Connection, spec: JobSpec) -> int:
    raise NotImplementedError
