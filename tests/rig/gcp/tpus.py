"""The fake project's TPU VMs. They are only in Google's beta provider, which conda-forge lacks."""

import threading

from tests.rig.gcp import rules
from tests.rig.gcp.rules import require


class Tpus:
    """Each is stored with the provider's inputs, and with the fields of Google's API that skyiac reads."""

    def __init__(self, project):
        self._project = project

    def put(self, inputs):
        project, path = self._project, "projects/{project}/locations/{zone}/nodes/{name}".format_map(inputs)
        with project.lock:
            rules.check_names(inputs)
            if is_new := path not in project.resources:
                project.claim_capacity(inputs["zone"])
                project.resources[path] = {"state": "READY", "number": project.new_id()}
            project.resources[path] |= inputs | {"id": path}
            if project.boots:
                project.machine(path).set_metadata(inputs["metadata"])
                if is_new:
                    self._boot(path)
            return project.resources[path]

    def shown(self, path):
        node = self._project.get(path)
        endpoints = [
            {"ipAddress": each["ipAddress"], "accessConfig": each["accessConfigs"][0]}
            for each in node.get("networkEndpoints", ())
        ]
        fields = {"name": path, "id": node["number"], "networkEndpoints": endpoints}
        return fields | {key: node[key] for key in ("state", "labels")}

    def stop(self, path):
        """It takes a while, since the TPU may have asked for it itself."""
        node = self._project.get(path)
        require(node["state"] == "READY" and not node.get("schedulingConfig"), "Cloud TPU received a bad request")
        node["state"] = "STOPPING"

        def shut_down():
            self._project.guest(path).shut_down()
            self._project.machine(path).went_off()
            node.update(state="STOPPED", networkEndpoints=[])

        threading.Thread(target=shut_down).start()

    def delete(self, path):
        """As `stop`, for a TPU that asks for it itself."""
        self._project.get(path)["state"] = "DELETING"

        def finish():
            with self._project.lock:
                if path in self._project.resources:
                    self._project.delete(path)

        threading.Thread(target=finish).start()

    def start(self, path):
        require(self._project.get(path)["state"] == "STOPPED", "Cloud TPU received a bad request")
        self._project.claim_capacity(path.split("/")[3])
        self._boot(path)

    def _boot(self, path):
        node, machine = self._project.resources[path], self._project.machine(path)
        machine.start(node["networkConfig"]["enableExternalIps"], self._project.firewall(path))
        endpoint = {"ipAddress": machine.internal_ip, "accessConfigs": [{"externalIp": machine.external_ip}]}
        node |= {"state": "READY", "networkEndpoints": [endpoint]}
        self._project.update_firewalls()
