"""The script that a pod runs in place of its image's command. Its inputs come as variables, so that they stay text."""

from skyiac.targets.common.compile.console import print_host_key
from skyiac.targets.runpod.compile.layout import ENVIRONMENT

WHOLE_VOLUME = "/mnt/skyiac-volume"
"""Where the volume is mounted if jobs are to see only a directory of it."""

# The shell stays process 1, which reaps what jobs leave. It is a plain `sh`, since an image may have no bash yet.
SCRIPT = f"""set -eu
mkdir -p /run/skyiac /run/sshd
(umask 077 && env -0 >{ENVIRONMENT})
missing=
for pair in /usr/sbin/sshd:openssh-server python3:python3 bash:bash git:git rsync:rsync sudo:sudo; do
  command -v "${{pair%:*}}" >/dev/null || missing="$missing ${{pair#*:}}"
done
[ -e /etc/ssl/certs/ca-certificates.crt ] || missing="$missing ca-certificates"
if [ -n "$missing" ]; then
  apt-get -qq update && DEBIAN_FRONTEND=noninteractive apt-get -qq install -y --no-install-recommends $missing ||
    echo "skyiac: could not install$missing" >&2
fi
if [ -n "${{SKYIAC_LINK:-}}" ]; then
  mkdir -p "{WHOLE_VOLUME}/$SKYIAC_SUB_PATH" "$(dirname "$SKYIAC_LINK")"
  rmdir "$SKYIAC_LINK" 2>/dev/null || true
  ln -sfnT "{WHOLE_VOLUME}/$SKYIAC_SUB_PATH" "$SKYIAC_LINK"
fi
printf '%s\\n' "$PUBLIC_KEY" >/run/skyiac/authorized_keys
[ -e /run/skyiac/host_key ] || ssh-keygen -q -t ed25519 -N '' -f /run/skyiac/host_key
{print_host_key("/run/skyiac/host_key.pub")}
/usr/sbin/sshd -D -e -f /dev/null -h /run/skyiac/host_key -o AuthorizedKeysFile=/run/skyiac/authorized_keys \\
  -o AuthenticationMethods=publickey -o UsePAM=yes -o LogLevel=ERROR -o 'Subsystem=sftp internal-sftp' &
trap 'kill $!' TERM
wait $!
"""
