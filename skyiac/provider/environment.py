"""The environment of jobs on a machine that skyiac did not make."""

import re

# What the machine's owner set up to reach packages and devices. The rest, such as the passphrase, stays out.
INHERITED = re.compile(
    r"LANG|LC_\w+|TZ|(?i:(https?|all|no)_proxy)|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|CUDA_HOME|LD_LIBRARY_PATH"
    r"|PIP_(CERT|INDEX_URL|EXTRA_INDEX_URL|FIND_LINKS|NO_INDEX|TRUSTED_HOST|DEFAULT_TIMEOUT|DISABLE_PIP_VERSION_CHECK)"
    r"|UV_(DEFAULT_INDEX|INDEX|INDEX_URL|NATIVE_TLS|SYSTEM_CERTS)"
)
