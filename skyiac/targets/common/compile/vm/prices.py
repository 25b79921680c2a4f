"""Warns of an outdated rate card."""

from datetime import date

from skyiac.compiler.diagnostics import Diagnostics
from skyiac.compiler.model.resources import Resources

STALE_AFTER_DAYS = 180


def is_stale(priced_on: str, today: date) -> bool:
    return (today - date.fromisoformat(priced_on)).days > STALE_AFTER_DAYS


def note_if_stale(priced_on: str, today: date, needs: Resources, fix: str, diagnostics: Diagnostics) -> None:
    if is_stale(priced_on, today):
        diagnostics.note(
            needs.span("cloud"), "stale-catalog", f"the prices of {needs.cloud} date from {priced_on}", fix
        )
