"""A job is safe from logind. tests/rig/hosts/test_logout.py waits for real logouts, which takes a minute."""

_WHY_SAFE = """
if [ ! -d /run/systemd/users ] || [ "$(id -u)" = 0 ]; then echo "safe: logind does not clean up after this user"
elif [ -e "/var/lib/systemd/linger/$(id -un)" ]; then echo "safe: the user lingers"
elif [[ $(</proc/self/cgroup) == *"/user-$(id -u).slice/"* ]]; then echo "safe: the job keeps its user logged in"
fi
"""


def check_shared_memory_outlasts_the_connection(skyiac, cluster):
    assert skyiac("exec", cluster, "--", _WHY_SAFE).out.startswith("safe")
