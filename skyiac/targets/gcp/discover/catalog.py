"""The rate card in use: the one that ships with skyiac, or a newer one that `catalog update` made."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from skyiac.errors import SkyiacError
from skyiac.home import skyiac_home, write_private
from skyiac.targets.gcp.compile.rates import FORMAT, RateCard

SHIPPED = Path(__file__).with_name("rates.json")
_NONSENSE = (ValueError, LookupError, TypeError, AttributeError)
_LONGEST_LIST = 64 << 20


def load_card() -> RateCard:
    shipped = _parse(SHIPPED.read_text())
    try:
        updated = _parse(_updated_path().read_text())
    except FileNotFoundError:
        return shipped
    except (OSError, *_NONSENSE):
        hint = "run `skyiac catalog update`, or delete the file"
        raise SkyiacError("bad-catalog", f"{_updated_path()} is damaged", hint) from None
    return updated if updated.date >= shipped.date else shipped


def update_card(source: str | None) -> RateCard:
    """`source` is a directory or a URL that holds the lists. Any failure leaves the card as it was."""
    text, current = card_from(source), _parse(SHIPPED.read_text())
    with suppress(SkyiacError):
        current = load_card()
    card = _parse(text)
    if card.date < current.date:
        raise SkyiacError("bad-catalog", f"the lists date from {card.date}, and the rate card from {current.date}")
    if len(card.shapes) < len(current.shapes) / 2:
        message = f"the lists price only {len(card.shapes)} machine types, and the rate card {len(current.shapes)}"
        raise SkyiacError("bad-catalog", message, "they may be cut short: fetch them again")
    write_private(_updated_path(), text.encode())
    return card


def card_from(source: str | None) -> str:
    import yaml

    from skyiac.targets.gcp.discover.price_lists import ADDRESSES, make_card

    lists = _read_lists(ADDRESSES, source)
    try:
        return make_card(lists)
    except (yaml.YAMLError, *_NONSENSE) as error:
        message = f"the price lists are not as expected ({type(error).__name__}: {str(error)[:200]})"
        raise SkyiacError("bad-catalog", message, "their format may have changed: upgrade skyiac") from None


def _read_lists(addresses: Mapping[str, str], source: str | None) -> dict[str, str]:
    if source is None:
        contents = {name: _download(url) for name, url in addresses.items()}
    elif source.startswith(("https://", "http://")):
        contents = {name: _download(f"{source.rstrip('/')}/{name}") for name in addresses}
    else:
        contents = {name: _read(Path(source, name), addresses[name]) for name in addresses}
    return {name: content.decode("utf-8-sig", errors="replace") for name, content in contents.items()}


def _read(path: Path, origin: str) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise SkyiacError("bad-catalog", f"cannot read {path}: {error.strerror}", f"it is a copy of {origin}") from None


def _download(url: str) -> bytes:
    import requests

    content = bytearray()
    try:
        with requests.get(url, timeout=20, stream=True) as response:
            response.raise_for_status()
            for chunk in response.iter_content(1 << 20):
                content += chunk
                if len(content) > _LONGEST_LIST:
                    raise OSError(f"it is longer than {_LONGEST_LIST >> 20} MB")
    except OSError as error:  # The errors of `requests` are among them.
        hint = "the rate card is unchanged; without a way there, fetch the lists elsewhere and pass `--from DIRECTORY`"
        raise SkyiacError("download-failed", f"cannot fetch {url}: {error}", hint) from None
    return bytes(content)


def _parse(text: str) -> RateCard:
    return RateCard.from_json(json.loads(text))


def _updated_path() -> Path:
    return skyiac_home() / "catalog" / f"gcp-{FORMAT}.json"
