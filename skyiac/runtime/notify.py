"""`notify AGENT_DIR` delivers the outbox, and ends once that is empty."""

from __future__ import annotations

import json
import os
import re
import threading
import time

from skyiac.runtime import daemons, user_scripts
from skyiac.runtime.directory import AgentDirectory
from skyiac.runtime.head.cipher import SecretsCipher
from skyiac.runtime.notifications import body, webhook
from skyiac.runtime.notifications.outbox import CALLBACK_LANE, READY, SENDER, UNSTORED, Outbox, lane_of
from skyiac.runtime.status import NOTIFY_URL
from skyiac.runtime.wire import Message

CALLBACK_TIMEOUT = 300
_LANES_OF_A_KIND = 8
_POLL = 0.1
_NETWORK_SETTING = re.compile(r"(?i:\w+_proxy)|SSL_CERT_(FILE|DIR)")


def main(path: str) -> None:
    directory, unstored = AgentDirectory(path), os.environ.pop(UNSTORED, None)
    if daemons.daemonize(directory, SENDER) is None and not unstored:
        return
    sender = _Sender(directory)
    if unstored:
        sender.deliver(*json.loads(unstored))
    else:
        sender.empty_outbox()


class _Sender:
    def __init__(self, directory: AgentDirectory) -> None:
        self._directory = directory
        self._settings = directory.read_settings()
        self._outbox = Outbox(directory)
        self._has_room = threading.Event()
        # The proxy and the certificates that jobs on this node use.
        own = self._settings.env.items()
        os.environ.update({name: value for name, value in own if _NETWORK_SETTING.fullmatch(name)})

    def empty_outbox(self) -> None:
        threads: dict[str, threading.Thread] = {}
        while True:
            self._has_room.clear()
            threads = {lane: thread for lane, thread in threads.items() if thread.is_alive()}
            names = self._outbox.names(READY)
            if not (names or threads):
                return
            busy = [lane.startswith(CALLBACK_LANE) for lane in threads]
            for name in names:
                lane = lane_of(name)
                if lane not in threads and busy.count(kind := lane.startswith(CALLBACK_LANE)) < _LANES_OF_A_KIND:
                    busy.append(kind)
                    threads[lane] = threading.Thread(target=self._deliver_stored, args=[name])
                    threads[lane].start()
            self._has_room.wait(_POLL)

    def _deliver_stored(self, name: str) -> None:
        try:
            if message := self._outbox.read(name, READY):
                self.deliver(name, message)
            else:
                self._outbox.set_problem(name, "a notification or callback was lost with a damaged file")
        finally:
            self._outbox.remove(name, READY)
            self._has_room.set()

    def deliver(self, name: str, message: Message) -> None:
        try:
            cipher = SecretsCipher(self._directory.secrets_key)
            secrets = cipher.decrypt(bytes.fromhex(message["secrets"])) if message["secrets"] else {}
        except (OSError, ValueError) as error:
            self._outbox.set_problem(name, f"{message['title']} failed, since its secrets cannot be read: {error}")
            return
        if "script" in message:
            self._call_back(name, message, secrets)
        else:
            self._post(name, message, secrets[NOTIFY_URL])

    def _call_back(self, name: str, message: Message, secrets: dict[str, str]) -> None:
        for status in message["statuses"]:
            env = {**message["envs"], **secrets, **message["variables"], "JOB_STATUS": status}
            if problem := user_scripts.run(self._directory, message["script"], env, message["log"], CALLBACK_TIMEOUT):
                where = f"see ~/{message['log']} on the head"
                self._outbox.set_problem(name, f"{message['title']} for {status} {problem}; {where}")

    def _post(self, name: str, message: Message, url: str) -> None:
        cluster = self._settings.cluster_info["cluster_name"]
        content = body.encode(cluster, message["event"], message["row"], message.get("summary"))
        failures: list[webhook.Failure] = []
        while failure := webhook.post(url, content, message["key"], self._settings.version):
            failures.append(failure)
            problem = f"{message['title']} was not delivered: {failure.reason}"
            if not self._wait_to_retry(name, problem, failures, time.time() - message["at"]):
                self._outbox.set_problem(name, problem)
                return
        self._outbox.set_problem(name, None)

    def _wait_to_retry(self, name: str, problem: str, failures: list[webhook.Failure], age: float) -> bool:
        def pause() -> float | None:
            return webhook.pause_before_retry(failures, age, is_hurried=self._outbox.is_hurried)

        if pause() is None:
            return False
        self._outbox.set_problem(name, f"{problem}; it will be tried again")
        failed_at = time.monotonic()
        while time.monotonic() < failed_at + (pause() or 0):
            time.sleep(_POLL)
        return True
