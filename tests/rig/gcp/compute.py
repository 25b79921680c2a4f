"""One fake project: Compute Engine's instances, disks, networks and policies, and Cloud Storage's buckets."""

import re
import subprocess
import threading
from collections import defaultdict
from datetime import datetime, timezone
from ipaddress import ip_network
from itertools import count

from tests.rig.gcp import gpu_direct, networks, rules
from tests.rig.gcp.machine import TOKEN, Machine, firewall_for
from tests.rig.gcp.networks import path_of as _path
from tests.rig.gcp.rules import ApiError, last, require
from tests.rig.gcp.tpus import Tpus
from tests.rig.guests import BlockDevice
from tests.support.files import write_files

PROJECT = "stand-in"
_SSD_GB = 10
LINK = "https://www.googleapis.com/compute/v1/"


class OperationError(ApiError):
    """The request is taken, and its operation fails."""


def stock_out(zone):
    message = (
        f"The zone 'projects/{PROJECT}/zones/{zone}' does not have enough resources available to fulfill the request."
    )
    return OperationError(message, 503, "ZONE_RESOURCE_POOL_EXHAUSTED")


def no_quota(zone):
    message = f"Quota 'NVIDIA_L4_GPUS' exceeded.  Limit: 0.0 in region {zone.rpartition('-')[0]}."
    return OperationError(message, 403, "QUOTA_EXCEEDED")


class Project:
    def __init__(self, state):
        self.lock = threading.RLock()
        self.resources = {}
        """By path, as the API shows them."""
        self._state, self._machines, self._devices, self._ids = state, {}, {}, count(1000)
        self.tpus = Tpus(self)
        self.reset()

    def reset(self):
        with self.lock:
            for each in (*(machine.guest for machine in self._machines.values()), *self._devices.values()):
                each.destroy()
            for table in (self.resources, self._machines, self._devices):
                table.clear()
        self.boots = True
        """Without, an instance is only a record."""
        self.refusal = lambda zone: None
        """Gives the error with which a VM cannot be started in a zone."""
        self.has_spot_capacity = True
        self.replies_to_lose = []
        """Collections, such as `instances`: the next insert in each takes effect, and is not answered."""
        self.attempts = []
        """The zone of each VM that was asked for."""
        self.acknowledged = set()
        """The instances whose creation was answered."""
        self.operations = []
        """Those that switched an instance on or off."""
        self.denial = lambda service, path: None
        """Gives the error with which a request is turned away."""
        self.token_reply = (200, {"access_token": TOKEN, "expires_in": 3600})
        self.log = []
        """Cloud Logging's entries, each after the fields by which it can be found."""
        self.lacking = set()
        """Permissions, as `testIamPermissions` tells of them."""
        self.constraints = set()
        """The organisation's policies, such as `compute.disableGuestAttributesAccess`."""
        self.gpu_quota = 8
        self.networks = {"default": True}
        """Those that skyiac did not make: whether each has subnets of Google's making."""
        self.network_quota = 15
        self.a3_high_has_apertures = False

    def new_id(self):
        return str(next(self._ids))

    def of_kind(self, collection):
        with self.lock:
            return [self.get(path) for path in list(self.resources) if last(path.rpartition("/")[0]) == collection]

    def path_of(self, cluster, role="head"):
        with self.lock:
            paths = (path for path in self.resources if re.search(f"/(instances|nodes)/.*{role}$", path))
            return next(path for path in paths if self.resources[path]["labels"]["skyiac-cluster"] == cluster)

    def machine(self, path):
        if path not in self._machines:
            instance, files = self.resources.get(path, {}), None
            if len(instance.get("networkInterfaces", ())) > 1:
                image = self.get(_path(instance["disks"][0]["source"]))["sourceImage"]
                files = gpu_direct.files_for(instance, image, self.a3_high_has_apertures)
            self._machines[path] = Machine(self._state, last(path), files)
        return self._machines[path]

    def guest(self, path):
        return self._machines[path].guest

    def format(self, path, files):
        """Give a disk a filesystem, as its owner would have."""
        contents = write_files(self._state / f"contents-{self.new_id()}", files)
        subprocess.run(["mkfs.ext4", "-q", "-d", contents, self._devices[path].image], check=True)

    def preempt(self, path):
        with self.lock:
            if path in self._machines:
                self.guest(path).cut_power()
                self.machine(path).went_off()
            if "/nodes/" in path:
                self.resources[path]["state"] = "PREEMPTED"
            else:
                self._switch_off(path, "compute.instances.preempted")

    def get(self, path):
        if path not in self.resources:
            raise ApiError(f"The resource '{path}' was not found", 404, "notFound")
        found = self.resources[path]
        if found.get("status") == "RUNNING" and path in self._machines and not self.guest(path).is_running:
            self._switch_off(path, "compute.instances.guestTerminate")
        return found | {"users": [LINK + user for user in self._users(path)]} if "/disks/" in path else found

    def insert(self, collection, body):
        path, zone = f"{collection}/{body['name']}", last(collection.rpartition("/")[0])
        if path in self.resources:
            raise ApiError(f"The resource '{path}' already exists", 409, "alreadyExists")
        now = datetime.now(timezone.utc).isoformat(timespec="milliseconds")
        body = body | {"id": self.new_id(), "selfLink": LINK + path, "creationTimestamp": now}
        if "/zones/" in path:
            rules.check_zone(zone)
            body["zone"] = LINK + collection.rpartition("/")[0]
        elif "/regions/" in path:
            body["region"] = LINK + collection.rpartition("/")[0]
        getattr(self, f"_insert_{last(collection).lower()}")(path, body, zone)
        self.update_firewalls()
        return self.get(path)

    def patch(self, path, body):
        self.get(path).update(body | {"network": self.get(path)["network"]} if "/firewalls/" in path else body)
        self.update_firewalls()

    def delete(self, path):
        found = self.get(path)
        require(not found.get("users"), f"The disk resource '{path}' is already being used by '{found.get('users')}'")
        user = next((other for other, each in self.resources.items() if LINK + path in _references(each)), None)
        require(not user, f"The resource '{path}' is already being used by '{user}'")
        del self.resources[path]
        if path in self._machines:
            self.machine(path).went_off()
        for table in (self._machines, self._devices):
            for key in [key for key in table if f"{key}/".startswith(f"{path}/")]:
                gone = table.pop(key)
                getattr(gone, "guest", gone).destroy()
        for disk in found.get("disks", ()):
            if disk.get("boot") and disk["autoDelete"]:
                self.delete(_path(disk["source"]))

    def act(self, path, verb, body, query):
        """A custom method, such as `instances/NAME/stop`."""
        self.get(path)
        method = getattr(self, "_" + re.sub("[A-Z]", r"_\g<0>", verb).lower())
        self.resources[path].update(method(path, body, query) or {})

    def guest_attributes(self, path, query_path):
        metadata = self.get(path)["metadata"]
        if (constraint := "compute.disableGuestAttributesAccess") in self.constraints:
            raise ApiError(f"Constraint constraints/{constraint} violated for project 1.", 412, "conditionNotMet")
        metadata = {item["key"]: item["value"] for item in metadata["items"]} if "items" in metadata else metadata
        require(metadata.get("enable-guest-attributes") == "TRUE", "Guest attributes are disabled")
        namespace = query_path.rstrip("/")
        if not (found := path in self._machines and self._machines[path].guest_attributes(namespace)):
            raise ApiError(f"The resource '{query_path}' of type 'Guest Attribute' was not found.", 404, "notFound")
        items = [{"namespace": namespace, "key": key, "value": value} for key, value in found.items()]
        return {"queryPath": query_path, "queryValue": {"items": items}}

    def _insert_firewalls(self, path, body, zone):
        rules.check_names(body)
        network = self.resources.get(_path(body["network"]), {})
        require(not networks.zone_of(network), "The network profile does not support firewall rules")
        self.resources[path] = body | {"network": LINK + _path(body["network"])}

    def _insert_networks(self, path, body, zone):
        rules.check_names(body)
        networks.check_network(body)
        if len(self.networks) + len(self.of_kind("networks")) >= self.network_quota:
            raise OperationError(f"Quota 'NETWORKS' exceeded.  Limit: {self.network_quota}.0 globally.", 403)
        if profile := body.get("networkProfile"):
            rules.check_zone(networks.zone_of(body))
            body["networkProfile"] = LINK + _path(profile)
        self.resources[path] = body | {"routingConfig": {"routingMode": "REGIONAL"}}

    def _insert_subnetworks(self, path, body, region):
        rules.check_names(body)
        network = self.get(_path(body["network"]))
        siblings = [each for each in self.of_kind("subnetworks") if each["network"] == network["selfLink"]]
        networks.check_subnet(body, region, network, siblings)
        self.resources[path] = body | {"network": network["selfLink"], "purpose": "PRIVATE", "stackType": "IPV4_ONLY"}

    def _insert_resourcepolicies(self, path, body, region):
        rules.check_names(body)
        self.resources[path] = body

    def _insert_b(self, path, body, zone):
        rules.check_labels(body.get("labels", {}))
        self.resources[path] = body | {"id": body["name"], "projectNumber": "1", "storageClass": "STANDARD"}

    def _insert_disks(self, path, body, zone):
        rules.check_names(body)
        rules.check_disk(body)
        self.resources[path] = body | {
            "type": LINK + _path(body["type"]),
            "sizeGb": str(body["sizeGb"]),
            "status": "READY",
        }
        if self.boots and "sourceImage" not in body:
            self._devices[path] = BlockDevice(self._state / body["id"], int(body["sizeGb"]))

    def _insert_instances(self, path, body, zone):
        rules.check_instance(body, zone)
        networks.check_interfaces(body, zone, self.get)
        networks.check_performance(body, zone, self.get)
        boot, *others = body["disks"]
        disk = self._boot_disk(body["name"], boot["initializeParams"])
        rules.check_disk(disk)
        rules.check_attachment(body["machineType"], disk, "READ_WRITE", {})
        for each in (each for each in others if "source" in each):
            self._check_attachment(path, body, each)
        self.claim_capacity(zone)
        if body["scheduling"].get("provisioningModel") == "SPOT" and not self.has_spot_capacity:
            raise stock_out(zone)

        source = self.insert(path.rpartition("/instances/")[0] + "/disks", disk)["selfLink"]
        boot = {key: value for key, value in boot.items() if key != "initializeParams"}
        body["disks"] = [boot | {"source": source, "type": "PERSISTENT", "mode": "READ_WRITE"}]
        body["machineType"] = LINK + _path(body["machineType"])
        body["scheduling"].setdefault("onHostMaintenance", "MIGRATE")
        for account in body.get("serviceAccounts", ()):
            account["email"] = account["email"].replace("default", "1-compute@developer.gserviceaccount.com")
        for number, interface in enumerate(body["networkInterfaces"]):
            interface |= {"name": f"nic{number}", "network": LINK + _path(interface["network"])}
            interface["stackType"] = "IPV4_ONLY"
            if number:
                subnet = self.get(_path(interface["subnetwork"]))
                address = ip_network(subnet["ipCidrRange"])[2 + int(body["id"]) % 250]
                interface |= {"subnetwork": subnet["selfLink"], "networkIP": str(address)}
        body["resourcePolicies"] = [LINK + _path(each) for each in body.get("resourcePolicies", ())]
        self.resources[path] = body
        if self.boots:
            self.machine(path)
        built_in = [{"type": "SCRATCH", "interface": "NVME"}] * rules.built_in_ssds(body["machineType"])
        for each in (*others, *built_in):
            self._attach(path, each)
        self._set_metadata(path, body["metadata"], {})
        self._power_on(path)

    def _boot_disk(self, name, wanted):
        """A family stands for its newest image."""
        image = _path(wanted["sourceImage"])
        if "/family/" in image:
            image = f"{image.replace('/family/', '/').replace('-2204-lts', '-2204-jammy')}-v20260101"
        return {"name": name, "type": wanted["diskType"], "sizeGb": wanted["diskSizeGb"], "sourceImage": LINK + image}

    def _check_attachment(self, path, instance, attached):
        source = _path(attached["source"])
        require(source.split("/")[3] == path.split("/")[3], "Disk must be in the same zone as the instance")
        rules.check_attachment(instance["machineType"], self.get(source), attached["mode"], self._users(source))

    def _attach(self, path, attached):
        disks = self.resources[path]["disks"]
        if "source" in attached:
            key, name = _path(attached["source"]), attached["deviceName"]
            disks.append(attached | {"source": LINK + key, "type": "PERSISTENT"})
        else:
            number = sum(disk["type"] == "SCRATCH" for disk in disks)
            key, name = f"{path}/ssd-{number}", f"local-nvme-ssd-{number}"
            disks.append(
                {"type": "SCRATCH", "interface": "NVME", "deviceName": f"local-ssd-{number}", "diskSizeGb": "375"}
            )
            if self.boots:
                self._devices[key] = BlockDevice(self._state / self.new_id(), _SSD_GB)
        if self.boots:
            self.guest(path).attach(f"google-{name}", self._devices[key], attached.get("mode") == "READ_ONLY")

    def _users(self, disk):
        instances = ((path, each) for path, each in self.resources.items() if "/instances/" in path)
        return {path: at["mode"] for path, each in instances for at in each["disks"] if at.get("source") == LINK + disk}

    def claim_capacity(self, zone):
        self.attempts.append(zone)
        if error := self.refusal(zone):
            raise error

    def _power_on(self, path):
        interface = self.resources[path]["networkInterfaces"][0]
        if machine := self._machines.get(path):
            machine.start(bool(interface.get("accessConfigs")), self.firewall(path))
            interface["networkIP"] = machine.internal_ip
        self._set_status(path, "RUNNING", machine and machine.external_ip)

    def _switch_off(self, path, cause):
        self._set_status(path, "TERMINATED")
        self._log(path, cause)
        if path in self._machines:
            self.machine(path).went_off()
        for ssd in (device for key, device in self._devices.items() if key.startswith(f"{path}/ssd-")):
            ssd.resize(0)
            ssd.resize(_SSD_GB)

    def _log(self, path, kind):
        """In Google's order, which is by name, and not by time."""
        now = datetime.now(timezone.utc).isoformat()
        self.operations.insert(0, {"operationType": kind, "targetId": self.resources[path]["id"], "insertTime": now})

    def _set_status(self, path, status, address=None):
        self.resources[path]["status"] = status
        for config in self.resources[path].get("networkInterfaces", [{}])[0].get("accessConfigs", ()):
            config |= {"name": "external-nat", "natIP": address or "", "networkTier": "PREMIUM"}

    def firewall(self, path):
        def tags_of(path):
            tags = self.resources[path].get("tags", [])
            return tags.get("items", []) if isinstance(tags, dict) else tags

        addresses = defaultdict(list)
        for other, machine in self._machines.items():
            for tag in tags_of(other):
                addresses[tag].append(machine.internal_ip)
        return firewall_for(tags_of(path), self.of_kind("firewalls"), addresses)

    def update_firewalls(self):
        for path, machine in self._machines.items():
            if machine.guest.is_running:
                machine.guest.set_firewall(self.firewall(path))

    def _stop(self, path, body, query):
        has_ssd = any(disk["type"] == "SCRATCH" for disk in self.resources[path]["disks"])
        require(not has_ssd or "discardLocalSsd" in query, "VM has a Local SSD, and no value for `discard-local-ssd`")
        if path in self._machines:
            self.guest(path).shut_down()
        self._switch_off(path, "stop")

    def _start(self, path, body, query):
        if self.resources[path]["status"] != "RUNNING":
            self.claim_capacity(path.split("/")[3])
            self._power_on(path)
            self._log(path, "start")

    def _set_metadata(self, path, body, query):
        rules.check_metadata(body)
        if path in self._machines:
            self._machines[path].set_metadata({item["key"]: item["value"] for item in body["items"]})
        return {"metadata": body}

    def _set_labels(self, path, body, query):
        rules.check_labels(body["labels"])
        return {"labels": body["labels"]}

    def _attach_disk(self, path, body, query):
        self._check_attachment(path, self.resources[path], body)
        self._attach(path, body)

    def _detach_disk(self, path, body, query):
        if path in self._machines:
            self.guest(path).detach(f"google-{query['deviceName']}")
        return {"disks": [disk for disk in self.resources[path]["disks"] if disk["deviceName"] != query["deviceName"]]}

    def _resize(self, path, body, query):
        require(int(body["sizeGb"]) > int(self.resources[path]["sizeGb"]), "A disk can only grow")
        if path in self._devices:
            self._devices[path].resize(int(body["sizeGb"]))
        return {"sizeGb": str(body["sizeGb"])}


def _references(resource):
    """The networks, subnets and policies that cannot be deleted while `resource` exists."""
    interfaces = resource.get("networkInterfaces", ())
    subnets = [each.get("subnetwork") for each in interfaces]
    return [resource.get("network"), *subnets, *resource.get("resourcePolicies", ())]
