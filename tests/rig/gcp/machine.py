"""A VM of the fake project: a guest with what Google's images add, behind the project's firewall."""

from itertools import count

from tests.rig.guests import Guest

CLIENT_ADDRESSES = ("203.0.113.1/24", "10.128.0.1/16")
CLIENT_IP = "203.0.113.1"

_UNIT = "[Unit]\nAfter=ssh.service\n[Service]\nExecStart=/usr/local/sbin/guest-agent\n"
_GUEST_AGENT = """#!/bin/bash
while IFS=: read -r user key; do
  id "$user" &>/dev/null || useradd --create-home --shell /bin/bash "$user"
  echo "$user ALL=(ALL) NOPASSWD: ALL" >/etc/sudoers.d/google
  runuser -u "$user" -- sh -c 'mkdir -p ~/.ssh && echo "$0" >~/.ssh/authorized_keys' "$key"
done < <(cat /run/metadata/ssh-keys; echo)
bash /run/metadata/startup-script
"""
_numbers = count()


class Machine:
    def __init__(self, state, name):
        number = next(_numbers)
        self.internal_ip, self.external_ip = f"10.128.{1 + number // 250}.{2 + number % 250}", None
        self.metadata = state / f"metadata-{number}"
        self.metadata.mkdir()
        files = {
            "usr/local/sbin/guest-agent": _GUEST_AGENT,
            "etc/systemd/system/guest-agent.service": _UNIT,
            "etc/systemd/system/multi-user.target.d/google.conf": "[Unit]\nWants=guest-agent.service\n",
        }
        self.guest = Guest(state, name, files, {"/run/metadata": self.metadata})

    def set_metadata(self, items):
        for key, value in items.items():
            (self.metadata / key).write_text(value)

    def start(self, has_external_ip, firewall):
        """With another public address each time."""
        self.external_ip = f"203.0.113.{2 + next(_numbers) % 250}" if has_external_ip else None
        self.guest.start(f"{self.internal_ip}/16", *[f"{self.external_ip}/24"] * has_external_ip, firewall=firewall)


def firewall_for(tags, rules, addresses_by_tag):
    """As nftables rules."""
    lines = ["counter"]
    for rule in rules:
        peers = [address for tag in rule.get("sourceTags", ()) for address in addresses_by_tag.get(tag, ())]
        if (sources := [*rule.get("sourceRanges", ()), *peers]) and set(rule.get("targetTags", tags)) & set(tags):
            for allowed in rule["allowed"]:
                ports = (
                    f"{allowed['IPProtocol']} dport {{ {', '.join(allowed['ports'])} }}" if "ports" in allowed else ""
                )
                lines.append(f"ip saddr {{ {', '.join(sources)} }} {ports} accept")
    return "\n".join(lines)
