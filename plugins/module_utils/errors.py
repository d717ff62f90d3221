"""The one exception that modules and commands turn into a failure."""

from __future__ import annotations


class PaddockError(Exception):
    """A refusal or a failure, worded for the user: the name, the value and the mend."""
