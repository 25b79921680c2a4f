"""Names in the strictest form that clouds ask for: a DNS label that starts with a letter."""

import hashlib
import re

_STEM_LENGTH = 36  # Leaves room for the owner's label and a suffix such as `-worker-1000`.


def resource_name(name: str, longest: int = 63) -> str:
    """`name` itself if it has that form. Otherwise something like it, with a hash that keeps it apart from others."""
    if len(name) <= longest and re.fullmatch("[a-z]([-a-z0-9]*[a-z0-9])?", name):
        return name
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:8]
    readable = "-".join(re.findall("[a-z0-9]+", name.lower()))
    if not readable[:1].isalpha():
        readable = f"x{readable}"
    return f"{readable[: longest - len(digest) - 1].rstrip('-')}-{digest}"


def stem(name: str) -> str:
    """What starts the name of a resource that ends with its cluster."""
    return resource_name(name, _STEM_LENGTH)
