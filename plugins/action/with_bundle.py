"""The action of the modules that install the bundle or can run from it. meta/runtime.yml routes them here."""

from __future__ import annotations

from ..plugin_utils.bundle import BundleAction


class ActionModule(BundleAction):
    pass
