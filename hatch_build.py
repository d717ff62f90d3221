"""Lay the collection out in the wheel. An editable install uses the links in collection/."""

from __future__ import annotations

from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PARTS = ("agents", "galaxy.yml", "meta", "monitoring", "playbooks", "plugins", "python", "roles")


class CollectionLayout(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "standard":
            layout = {part: f"ansible_collections/paddock/batch/{part}" for part in PARTS}
            build_data["force_include"].update(layout, **{"python/paddock.py": "paddock.py"})
