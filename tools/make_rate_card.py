"""Writes the rate card that ships with skyiac: `./dev python tools/make_rate_card.py [DIRECTORY]`.

DIRECTORY holds `pricing.yml`, `machinetypezone.csv` and `vms.csv`. Without it they are fetched from their publishers.
"""

import sys

from skyiac.targets.gcp.discover.catalog import SHIPPED, card_from

if __name__ == "__main__":
    SHIPPED.write_text(card_from(sys.argv[1] if len(sys.argv) > 1 else None))
