"""Debian's unattended-upgrades and needrestart, set up as on Ubuntu 24.04's server images."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from skyiac.client.client import Client
from skyiac.client.jobs import JobSpec
from tests.rig.hosts.lab import CACHE
from tests.rig.hosts.test_boot import boot
from tests.rig.hosts.test_reboots import cluster
from tests.support.waiting import eventually

pytestmark = pytest.mark.full

# needrestart dies of SIGPIPE if a script that notifies a user's session exits before it has read its input.
INSTALL = """
    mkdir /tmp/debs; tar -x -C /tmp/debs
    DEBIAN_FRONTEND=noninteractive dpkg --force-unsafe-io --install /tmp/debs/*.deb
    sed -i '1a $nrconf{restart} = "a"; $nrconf{sendnotify} = 0;' /etc/needrestart/needrestart.conf
"""
UNINSTALL = """
    dpkg --force-unsafe-io --purge needrestart unattended-upgrades
    rm -rf /tmp/debs /etc/needrestart
"""
# Two packages at version 1, and a repository with version 2, whose installation lasts until /run/go exists.
OUTDATED_PACKAGES = r"""
    rm -f /etc/apt/apt.conf.d/zz-skyiac
    mkdir -p /srv/updates; cd /srv/updates
    for name in driver-a driver-b; do
      for version in 1 2; do
        mkdir -p "$name/DEBIAN"
        printf '%s\n' "Package: $name" "Version: $version" 'Architecture: all' 'Maintainer: rig' 'Description: x' \
          >"$name/DEBIAN/control"
        printf '#!/bin/sh\n[ -z "$2" ] || until [ -e /run/go ]; do touch /run/upgrading; sleep 0.1; done\n' \
          >"$name/DEBIAN/postinst"
        chmod +x "$name/DEBIAN/postinst"
        dpkg-deb --build "$name" "$name-$version.deb"
      done
      deb=$name-2.deb
      { cat "$name/DEBIAN/control"; printf 'Filename: %s\nSize: %s\nSHA256: %.64s\n\n' \
        "$deb" "$(stat -c %s "$deb")" "$(sha256sum "$deb")"; } >>Packages
    done
    NEEDRESTART_SUSPEND=1 dpkg --install ./*-1.deb
    echo 'deb [trusted=yes] copy:/srv/updates ./' >updates.list
    printf '%s\n' 'Dir::Etc::SourceList "/srv/updates/updates.list";' 'Dir::Etc::SourceParts "/none";' \
      'Dir::State::Lists "/srv/updates/lists";' 'Unattended-Upgrade::Origins-Pattern { "o=*"; };' \
      'Unattended-Upgrade::OnlyOnACPower "false";' >/etc/apt/apt.conf.d/60rig
    mkdir -p lists/partial; apt-get update
"""
UNDO_BOOT = """
    touch /run/go; systemctl start apt-daily-upgrade.service; dpkg --purge driver-a driver-b
    rm -rf /srv/updates /run/go /run/upgrading /etc/apt/apt.conf.d/60rig /usr/local/sbin/{skyiac-boot,apt-get}
    rm -f /etc/systemd/system/{,multi-user.target.wants/}skyiac-boot.service /usr/local/bin/python
"""
VERSIONS = "dpkg-query -Wf '${Version} ${db:Status-Status}\\n' driver-a driver-b | sort"
REPLACE_PROGRAM = "cp --remove-destination /usr/bin/tail /opt/trainer"


@pytest.fixture(scope="module")
def host(lab):
    host = lab.hosts[1]
    debs = subprocess.check_output(["tar", "-c", "-C", CACHE / "upgraders", "."])
    subprocess.run([*host.ssh_argv("root"), f"set -e; {INSTALL}"], input=debs, check=True)
    yield host
    host.run(UNINSTALL, "root")


def test_on_a_pool_needrestart_interrupts_no_job_and_the_hosts_upgrades_stay_on(host):
    """After the reboot alice's agent belongs to cron's service, bob's to his own systemd, root's to the system's."""
    with ExitStack() as stack:
        stack.callback(host.run, "loginctl disable-linger bob; rm /opt/trainer", "root")
        host.run(f"{REPLACE_PROGRAM}; loginctl enable-linger bob", "root")
        settings = host.run("apt-config dump; systemctl is-enabled apt-daily-upgrade.timer")
        heads = [stack.enter_context(cluster([host], user)) for user in ("alice", "bob", "root")]
        host.reboot(cleanly=True)
        eventually(lambda: host.attempt("pgrep -cf 'agent[.]pyz agent'").stdout == "3\n", 120)
        for head in heads:
            with Client(head) as client:
                client.submit(JobSpec("/opt/trainer -f /dev/null; true"))
        eventually(lambda: host.attempt("pgrep -cx trainer").stdout == "3\n")
        trainers = host.run("pgrep -x trainer")

        said = host.run(f"{REPLACE_PROGRAM}; needrestart -r a 2>&1", "root")

        assert "systemctl restart cron.service" in said
        assert host.run("pgrep -x trainer") == trainers
        assert host.run("apt-config dump; systemctl is-enabled apt-daily-upgrade.timer") == settings
    assert host.lab.leftovers() == []


def test_the_boot_script_ends_a_running_upgrade_cleanly_and_no_other_follows(host):
    with ExitStack() as stack:
        threads = stack.enter_context(ThreadPoolExecutor())
        stack.callback(host.run, UNDO_BOOT, "root")
        host.run(OUTDATED_PACKAGES, "root")
        host.run("systemctl start --no-block apt-daily-upgrade.service apt-daily-upgrade.timer", "root")
        eventually(lambda: host.succeeds("test -e /run/upgrading"), 90)

        booting = threads.submit(boot, host)
        log = "/var/log/unattended-upgrades/unattended-upgrades.log"
        eventually(lambda: booting.done() or host.succeeds(f"grep -q 'SIGTERM received' {log}", "root"))
        assert not booting.done()
        host.run("touch /run/go", "root")
        assert booting.result().returncode == 0

        assert host.run(VERSIONS) == "1 installed\n2 installed\n"
        assert not host.succeeds("systemctl is-active apt-daily-upgrade.timer")
        # As when the timer fires at the next boot, before the script has run.
        host.run("rm -f /var/lib/apt/periodic/*; systemctl start apt-daily-upgrade.service", "root")
        assert host.run(VERSIONS) == "1 installed\n2 installed\n"


def test_on_a_vm_needrestart_restarts_no_service(host):
    """Jobs rely on more than the agent, such as on NVIDIA's fabric manager."""
    with ExitStack() as stack:
        stack.callback(host.run, f"systemctl stop fabric; rm /opt/trainer; {UNDO_BOOT}", "root")
        assert boot(host).returncode == 0
        host.run(f"{REPLACE_PROGRAM}; systemd-run --service-type=exec --unit=fabric /opt/trainer -f /dev/null", "root")
        before = host.run("pgrep -x trainer")

        assert "fabric.service" in host.run(f"{REPLACE_PROGRAM}; needrestart 2>&1", "root")
        assert host.run("pgrep -x trainer") == before
