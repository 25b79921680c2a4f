import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from skyiac.remote.openssh import SshAddress, trusted_keys
from skyiac.remote.ssh import SshTransport, connect
from skyiac.remote.transport import UnreachableError
from tests.rig.hosts.lab import CLIENT_IP
from tests.support.files import write_files

WORDS = ["a b", "$(id)", "`id`", "it's", '"', "line\nbreak\n", "!!", "\\n\\", "100%s", "", "é", "-n", "*"]
PRINT_WORDS = ["python3", "-c", "import sys; print(ascii(sys.argv[1:]))", *WORDS]


def pinned(address):
    SshTransport(address).run(["true"])
    return replace(address, host_keys=trusted_keys(address))


def hostname_at(address):
    return connect(address.to_json()).run(["cat", "/etc/hostname"]).stdout.decode().strip()


@pytest.mark.parametrize("shell", ["/bin/bash", "/bin/tcsh"])
def test_words_arrive_exactly_whatever_the_login_shell_and_its_greeting(host, shell):
    host.run(f"usermod -s {shell} bob; echo 'echo Welcome' | tee ~bob/.bashrc ~bob/.cshrc", "root")
    try:
        assert SshTransport(host.address("bob")).run(PRINT_WORDS).stdout.decode() == ascii(WORDS) + "\n"
    finally:
        host.run("usermod -s /bin/bash bob; rm ~bob/.bashrc ~bob/.cshrc", "root")


def test_commands_share_one_connection_even_from_a_long_home(host, tmp_path, monkeypatch):
    monkeypatch.setenv("SKYIAC_HOME", str(tmp_path / ("a long % 'home' " * 10)))
    address = pinned(host.address())
    with ThreadPoolExecutor(6) as pool:
        seen = pool.map(lambda _: SshTransport(address).run(["printenv", "SSH_CONNECTION"]).stdout, range(6))
    assert len(set(seen)) == 1


def test_more_commands_at_once_than_sshd_allows_on_one_connection(host):
    transport = SshTransport(host.address())
    processes = [transport.spawn(["cat"]) for _ in range(12)]
    for process in processes:
        with process:
            process.stream.sendall(b"x")
            assert process.stream.recv(1) == b"x"


def test_a_command_that_exits_255_is_not_a_lost_link(host):
    done = SshTransport(host.address()).run(["sh", "-c", "cat; echo no >&2; exit 255"], b"input")
    assert (done.code, done.stdout, done.stderr) == (255, b"input", "no\n")


def test_a_reboot_is_a_lost_link_and_the_machine_is_awaited(lab):
    host = lab.hosts[2]
    transport = SshTransport(host.address())
    with transport.spawn(["cat"]) as process:
        host.attempt("systemctl reboot --force", "root")
        with pytest.raises(UnreachableError, match=f"lost the connection to {host.ip}"):
            process.wait()
    transport.await_boot(60)
    assert transport.run(["echo", "back"]).stdout == b"back\n"
    host.await_boot()


def test_a_changed_key_is_refused_until_the_user_vouches_for_it(lab):
    first, second = (pinned(host.address()) for host in lab.hosts[:2])
    impostor = replace(first, host=second.host)
    with pytest.raises(UnreachableError, match=r"host key of 10\.201\.0\.12 is not the one.*SHA256:") as refusal:
        SshTransport(impostor).await_boot(600)
    assert refusal.value.code == "host-key-changed"
    write_files(Path.home(), {".ssh/known_hosts": second.host_keys[0].replace("*", second.host)})
    assert hostname_at(impostor) == "h2"


def test_first_contact_heeds_the_keys_that_the_user_knows(lab):
    (other_key,) = pinned(lab.hosts[1].address()).host_keys
    write_files(Path.home(), {".ssh/known_hosts": other_key.replace("*", lab.hosts[0].ip)})
    with pytest.raises(UnreachableError, match="is not the one"):
        hostname_at(lab.hosts[0].address())


def test_a_wrong_key_and_a_closed_port_name_the_host_and_the_fix(host, tmp_path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "other"], check=True)
    with pytest.raises(UnreachableError, match=rf"(?s)alice@{host.ip} refused the key.*identity_file"):
        hostname_at(host.address(identity_file=str(tmp_path / "other")))
    with pytest.raises(UnreachableError, match=rf"(?s)cannot reach {host.ip}.*refused.*machine is on"):
        SshTransport(host.address(port=2)).await_boot(1)


def test_a_worker_with_no_public_address_is_reached_through_the_head(lab, tmp_path, monkeypatch):
    monkeypatch.setenv("SKYIAC_HOME", str(tmp_path / "100% spaced"))
    head, worker = lab.hosts[:2]
    key = {"identity_file": None, "private_key": lab.key.read_text()}
    with worker.cut_off(CLIENT_IP):
        address = pinned(worker.address(jump=pinned(head.address(**key)), **key))
        assert hostname_at(address) == "h2"
        (tmp_path / "config").write_text(SshTransport(address).ssh_config("worker"))
        assert subprocess.check_output(["ssh", "-F", tmp_path / "config", "worker", "cat /etc/hostname"]) == b"h2\n"


def test_the_users_own_config_and_jump_host_are_used(lab):
    gate, inner = lab.hosts[:2]
    config = f"""
        Host gate
          HostName {gate.ip}
          StrictHostKeyChecking no
          UserKnownHostsFile /dev/null
        Host inner
          HostName {inner.ip}
          ProxyJump gate
          RequestTTY force
          RemoteCommand tmux attach
        Host *
          User alice
          IdentityFile {lab.key}
    """
    write_files(Path.home(), {".ssh/config": config})
    with inner.cut_off(CLIENT_IP):
        assert hostname_at(pinned(SshAddress("inner"))) == "h2"
