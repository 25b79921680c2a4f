"""Stands for the parts of a target that import its SDK."""

import sdk_that_is_not_installed  # noqa: F401
