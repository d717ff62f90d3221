"""The action of every module that keeps the bundle on a host. meta/runtime.yml routes them here."""

from __future__ import annotations

from ..plugin_utils.bundle import BundleAction


class ActionModule(BundleAction):
    pass
