"""The pods of one StatefulSet: how they are, and waiting until they run."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from skyiac.errors import SkyiacError
from skyiac.remote.kubernetes import diagnosis
from skyiac.remote.kubernetes.api import Api, Json, RefusedError, path_of
from skyiac.remote.kubernetes.diagnosis import Outlook, Trouble

_DIAGNOSED_AT_ONCE = 4
_PATIENCE: dict[Outlook, float] = {
    "progress": 3600, "scheduling": 10, "scaling": 900, "admission": 86400, "stuck": 180, "refused": 5, "failed": 0,
}  # fmt: skip


@dataclass(frozen=True)
class PodSet:
    api: Api
    namespace: str
    name: str

    def definition(self) -> Json | None:
        return self.api.get(path_of("statefulsets", self.namespace, self.name))

    def pods(self, definition: Json) -> dict[int, Json]:
        """By rank. A pod of an earlier StatefulSet of this name does not count."""
        selector = ",".join(f"{key}={value}" for key, value in definition["spec"]["selector"]["matchLabels"].items())
        return {
            int(pod["metadata"]["name"].rpartition("-")[2]): pod
            for pod in self.api.each(path_of("pods", self.namespace), labelSelector=selector)
            if any(each["uid"] == definition["metadata"]["uid"] for each in pod["metadata"].get("ownerReferences", ()))
        }

    def trouble_of(self, rank: int) -> Trouble | None:
        if (definition := self.definition()) is None:
            return diagnosis.GONE
        return self.diagnose(definition, rank, self.pods(definition).get(rank))

    def diagnose(self, definition: Json, rank: int, pod: Json | None) -> Trouble | None:
        if "deletionTimestamp" in definition["metadata"]:
            return diagnosis.GONE
        if rank >= definition["spec"]["replicas"]:
            return diagnosis.SCALED_AWAY
        if pod is None:
            return diagnosis.why_absent(self._events(definition))
        if diagnosis.is_running(pod):
            return None
        return diagnosis.why_not_running(pod, self._events(pod), list(self._claim_events(pod)))

    def wait(self, count: int, patience: Mapping[Outlook, float], report: Callable[[str], None]) -> dict[int, Json]:
        """Gives the pods once all run. Fails when a trouble has lasted for the seconds of its outlook."""
        limits = _PATIENCE | dict(patience)
        limits["scaling"] = max(limits["scaling"], limits["scheduling"])
        since: dict[tuple[int, Outlook], float] = {}
        started, shown, nudged = time.monotonic(), "", False
        while True:
            if (definition := self.definition()) is None:
                raise self._failure(0, diagnosis.GONE)
            pods = self.pods(definition)
            late = [rank for rank in range(count) if rank not in pods or not diagnosis.is_running(pods[rank])]
            if not late:
                return pods
            found = {rank: self.diagnose(definition, rank, pods.get(rank)) for rank in late[:_DIAGNOSED_AT_ONCE]}
            troubles = {rank: trouble for rank, trouble in found.items() if trouble}
            now = time.monotonic()
            since = {key: since.get(key, now) for key in ((rank, each.outlook) for rank, each in troubles.items())}
            for rank, trouble in troubles.items():
                if now - since[rank, trouble.outlook] >= limits[trouble.outlook]:
                    raise self._failure(rank, trouble)
                if rank not in pods and trouble.outlook == "refused" and not nudged:
                    nudged = self._nudge()
            news = f"{count - len(late)} of {count} pods run; {self.name}-{late[0]}: {troubles[late[0]].message}"
            if news != shown:
                report(shown := news)
            time.sleep(min(0.2 + (now - started) / 30, 5))

    def _failure(self, rank: int, trouble: Trouble) -> SkyiacError:
        return SkyiacError(trouble.code, f"pod {self.name}-{rank} cannot start: {trouble.message}", trouble.hint)

    def _nudge(self) -> bool:
        """After a refusal the controller backs off for up to 16 minutes, unless the StatefulSet changes."""
        change = {"metadata": {"annotations": {"skyiac-retried-at": str(int(time.time()))}}}
        with suppress(RefusedError):
            self.api.request("PATCH", path_of("statefulsets", self.namespace, self.name), body=change)
        return True

    def _events(self, subject: Json) -> list[Json]:
        """Oldest first. They only add detail, so a user who may not read them gets none."""
        selector = f"involvedObject.uid={subject['metadata']['uid']}"
        try:
            events = list(self.api.each(path_of("events", self.namespace), fieldSelector=selector))
        except RefusedError:
            return []
        return sorted(events, key=lambda event: int(event["metadata"]["resourceVersion"]))

    def _claim_events(self, pod: Json) -> Iterator[Json]:
        if "nodeName" in pod["spec"]:
            return
        for volume in pod["spec"].get("volumes", ()):
            if name := volume.get("persistentVolumeClaim", {}).get("claimName"):
                claim = self.api.get(path_of("persistentvolumeclaims", self.namespace, name))
                if claim and claim["status"].get("phase") == "Pending":
                    events = self._events(claim)
                    yield from [each for each in events if each["type"] == "Warning"][-1:]
