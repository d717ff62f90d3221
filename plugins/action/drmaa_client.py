"""Sends the bundle, and the source of the `drmaa` binding for hosts that have none."""

from __future__ import annotations

import importlib.metadata
from typing import Any

from ..plugin_utils.bundle import BundleAction


def binding() -> dict[str, str]:
    """Its modules and its licence. Importing it would need a DRMAA library on the controller."""
    try:
        installed = importlib.metadata.files("drmaa") or []
    except importlib.metadata.PackageNotFoundError:
        return {}
    wanted = (path for path in installed if path.match("drmaa/*.py") or path.name.lower().startswith("licen"))
    return {path.name: path.read_text() for path in wanted}


class ActionModule(BundleAction):
    def perform(self, args: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        result = self.execute("paddock.batch.drmaa_client", {**args, "binding": binding()}, task_vars)
        result.get("invocation", {}).get("module_args", {}).pop("binding", None)
        return result
