"""Backs each pod of the stand-in with a rig guest whose process 1 is the pod's own entrypoint. No image is pulled."""

import itertools
import shlex
import shutil

from tests.rig.guests import Guest

CLIENT_ADDRESSES = ("198.19.0.1/16",)

_INIT = "usr/lib/systemd/systemd"
_OF_THE_IMAGE = {
    "PATH": "/opt/image/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin",
    "RUNPOD_API_KEY": "canary-pod",
}


class Machines:
    def __init__(self, state):
        self._state, self._numbers, self._guests = state, itertools.count(2), {}

    def directory_of(self, volume_id):
        directory = self._state / "volumes" / volume_id
        directory.mkdir(parents=True, exist_ok=True)
        return directory

    def start(self, pod):
        """Each port gets another number outside, as at RunPod."""
        ip = f"198.19.0.{next(self._numbers)}"
        mapped = {int(port.partition("/")[0]): 40000 + index for index, port in enumerate(pod["ports"])}
        redirects = "".join(f"tcp dport {public} redirect to :{private}; " for private, public in mapped.items())
        mapping = f"table ip mapping {{ chain in {{ type nat hook prerouting priority -100; {redirects}}}; }}"
        variables = [f"{name}={value}" for name, value in (_OF_THE_IMAGE | pod["env"]).items()]
        command = shlex.join(["env", "-i", *variables, *pod["entrypoint"], *pod["cmd"]])
        init = f"#!/bin/sh\n/usr/sbin/nft {shlex.quote(mapping)} && exec {command}\n"
        binds = {each["path"]: self.directory_of(each["volumeId"]) for each in pod["mounts"].get("network", ())}
        guest = self._guests[pod["id"]] = Guest(self._state, pod["id"], {_INIT: init}, binds)
        (guest.files / _INIT).chmod(0o755)
        guest.start(f"{ip}/16", firewall="ct status dnat accept")
        return ip, mapped

    def wipe(self, pod):
        if guest := self._guests.pop(pod["id"], None):
            guest.destroy()

    def destroy(self, volume):
        shutil.rmtree(self.directory_of(volume["id"]))
