#!/bin/sh
# Gives a team's backend a new passphrase and its clusters new keys, and hands the passphrase to GitHub Actions.
# Run it in the team's repository, with the old one in PULUMI_CONFIG_PASSPHRASE. If it fails, run it again.
#
#   examples/offboarding.sh ~/new-passphrase
set -eu
file=$1 status=0

# It is on disk before it encrypts anything, and a second run takes the same.
[ -s "$file" ] || (umask 077 && openssl rand -hex 32 >"$file")
result=$(skyiac state rotate --new-passphrase-file "$file" --yes --format json) || status=$?
echo "$result"

# The passphrase is replaced even if a cluster is out of reach, and CI needs it to repair that one.
case $result in
  *'"next_steps"'*)
    for environment in skyiac-preview skyiac-apply; do
      tr -d '\n' <"$file" | gh secret set PULUMI_CONFIG_PASSPHRASE --env "$environment"
    done
    ;;
esac
exit "$status"
