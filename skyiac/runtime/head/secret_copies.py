"""A second copy of jobs' encrypted secrets, for a head whose database lasts only as long as its machine.

The ledger cannot hold them, since nothing is ever deleted from it. Each file is one submission's.
"""

from __future__ import annotations

import json
import os
import sqlite3
from typing import Iterable, Mapping

from skyiac.runtime.directory import AgentDirectory, remove, write_durably
from skyiac.runtime.ranges import ids_in, to_ranges

_FORMAT = 1


class SecretCopies:
    def __init__(self, directory: AgentDirectory) -> None:
        self._path = f"{directory.path}/secrets"
        self._file_of: dict[int, int] = {}
        self._jobs_in: dict[int, set[int]] = {}
        self._last = 0

    def reconcile(self, connection: sqlite3.Connection) -> None:
        """Fill in what a rebuilt database lacks, copy what only it has, and delete the copies that no job needs."""
        os.makedirs(self._path, mode=0o700, exist_ok=True)
        stored = dict(connection.execute("SELECT job_id, sealed FROM secrets"))
        copied: dict[int, bytes] = {}
        for number in sorted(int(name) for name in os.listdir(self._path) if name.isdigit()):
            with open(f"{self._path}/{number}", "rb") as file:
                copy = json.load(file)
            job_ids = [job_id for job_id in ids_in(copy["jobs"]) if job_id in stored]
            copied.update(dict.fromkeys(job_ids, bytes.fromhex(copy["secrets"])))
            self._register(number, job_ids)
        rows = ((encrypted, job_id) for job_id, encrypted in copied.items() if not stored[job_id])
        connection.execute("BEGIN")
        connection.executemany("UPDATE secrets SET sealed = ? WHERE job_id = ?", rows)
        connection.commit()
        self.add({job_id: encrypted for job_id, encrypted in stored.items() if encrypted and job_id not in copied})

    def add(self, secrets: Mapping[int, bytes]) -> None:
        groups: dict[bytes, list[int]] = {}
        for job_id, encrypted in secrets.items():
            groups.setdefault(encrypted, []).append(job_id)
        for encrypted, job_ids in groups.items():
            copy = {"format": _FORMAT, "jobs": to_ranges(job_ids), "secrets": encrypted.hex()}
            write_durably(f"{self._path}/{self._last + 1}", json.dumps(copy).encode())
            self._register(self._last + 1, job_ids)

    def discard(self, job_ids: Iterable[int]) -> None:
        for job_id in job_ids:
            if (number := self._file_of.pop(job_id, None)) is not None:
                self._jobs_in[number].remove(job_id)
                self._delete_if_unused(number)

    def _register(self, number: int, job_ids: list[int]) -> None:
        self.discard(job_ids)
        self._last, self._jobs_in[number] = number, set(job_ids)
        self._file_of.update(dict.fromkeys(job_ids, number))
        self._delete_if_unused(number)

    def _delete_if_unused(self, number: int) -> None:
        if not self._jobs_in[number]:
            del self._jobs_in[number]
            remove(f"{self._path}/{number}")
