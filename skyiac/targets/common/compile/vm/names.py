"""Names in the strictest form that clouds ask for: a DNS label that starts with a letter."""

import hashlib
import re

_STEM_LENGTH = 36  # Leaves room for the owner's label and a suffix such as `-worker-1000`.


def resource_name(name: str, longest: int = 63) -> str:
    """Return `name` if it is a valid label. Otherwise return a similar one, with a hash that keeps it unique."""
    if len(name) <= longest and re.fullmatch("[a-z]([-a-z0-9]*[a-z0-9])?", name):
        return name
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:8]
    readable = "-".join(re.findall("[a-z0-9]+", name.lower()))
    if not readable[:1].isalpha():
        readable = f"x{readable}"
    return f"{readable[: longest - len(digest) - 1].rstrip('-')}-{digest}"


def stem(name: str) -> str:
    """Return the prefix of the names of the resources that end with their cluster."""
    return resource_name(name, _STEM_LENGTH)
