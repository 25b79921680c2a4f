"""Advice that several errors share."""

IF_LOST = "if it is lost for good, end what bills with `--without-passphrase`, of `skyiac down` or `volumes delete`"
