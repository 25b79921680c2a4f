"""The script that a pod runs in place of its image's command. Its inputs come as variables, so that they stay text."""

from skyiac.targets.common.compile.console import print_host_key
from skyiac.targets.runpod.compile.layout import ENVIRONMENT

WHOLE_VOLUME = "/mnt/skyiac-volume"
"""Where the volume is mounted if jobs are to see only a directory of it."""
AUTHORIZED_KEYS = "/run/skyiac/authorized_keys"
FAILURE_PREFIX = "skyiac-failed"
"""Starts the line that says why the script ended. RunPod starts it again, and goes on calling the pod `RUNNING`."""

# The shell stays process 1, which reaps what jobs leave. It is a plain `sh`, since an image may have no bash yet.
SCRIPT = f"""set -eu
trap 'printf "\\n{FAILURE_PREFIX} %s\\n" "$problem"' EXIT
problem="its image does not run as root"
[ "$(id -u)" = 0 ]
problem="its image has no writable /run, or no GNU env"
mkdir -p /run/skyiac /run/sshd
(umask 077 && env -0 >{ENVIRONMENT})
missing=
for pair in /usr/sbin/sshd:openssh-server python3:python3 bash:bash git:git rsync:rsync sudo:sudo; do
  command -v "${{pair%:*}}" >/dev/null || missing="$missing ${{pair#*:}}"
done
[ -e /etc/ssl/certs/ca-certificates.crt ] || missing="$missing ca-certificates"
apt='apt-get -qq -o Acquire::Retries=3' said=
if [ -n "$missing" ]; then
  $apt update || true
  said=$(DEBIAN_FRONTEND=noninteractive $apt install -y --no-install-recommends $missing 2>&1) ||
    echo "skyiac: could not install$missing" >&2
else
  # Images come without apt's lists, and tasks that were written for a VM install packages at once.
  timeout 60 $apt update || true
fi
for name in /usr/sbin/sshd python3 bash; do
  problem="its image lacks ${{name##*/}}, and apt-get could not add it ($(printf %s "$said" | tail -n 1))"
  command -v "$name" >/dev/null
done
if [ -n "${{SKYIAC_LINK:-}}" ]; then
  problem="its volume cannot be linked to $SKYIAC_LINK, where the image may have files of its own"
  mkdir -p "{WHOLE_VOLUME}/$SKYIAC_SUB_PATH" "$(dirname "$SKYIAC_LINK")"
  rmdir "$SKYIAC_LINK" 2>/dev/null || true
  ln -sfnT "{WHOLE_VOLUME}/$SKYIAC_SUB_PATH" "$SKYIAC_LINK"
fi
problem="its sshd does not run"
printf '%s\\n' "$PUBLIC_KEY" >{AUTHORIZED_KEYS}
[ -e /run/skyiac/host_key ] || ssh-keygen -q -t ed25519 -N '' -f /run/skyiac/host_key
{print_host_key("/run/skyiac/host_key.pub")}
/usr/sbin/sshd -D -e -f /dev/null -h /run/skyiac/host_key -o AuthorizedKeysFile={AUTHORIZED_KEYS} \\
  -o AuthenticationMethods=publickey -o UsePAM=yes -o LogLevel=ERROR -o 'Subsystem=sftp internal-sftp' &
trap 'trap - EXIT; kill $!' TERM
wait $!
"""
