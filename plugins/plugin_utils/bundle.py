"""Building the bundle from the installed collection, and the action that sends it."""

from __future__ import annotations

import hashlib
import importlib
import io
import os
import zipfile
from pathlib import Path
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils.errors import PaddockError
from . import resident, spelling

COLLECTION = Path(__file__).parents[2]
PACKAGE = "ansible_collections/paddock/batch"
CONTROLLER_ONLY = ("defrag_simulate.py",)
LAUNCHER = b"""\
import os, sys
sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.realpath(__file__))))
import paddock
sys.exit(paddock.main())
"""


def contents() -> dict[str, bytes]:
    found = {"bin/paddock": LAUNCHER, "paddock.py": (COLLECTION / "python/paddock.py").read_bytes()}
    for folder in ("agents", "plugins/module_utils", "plugins/modules"):
        for path in sorted((COLLECTION / folder).rglob("*.py")):
            if path.name not in CONTROLLER_ONLY:
                found[f"{PACKAGE}/{path.relative_to(COLLECTION)}"] = path.read_bytes()
    return found


def version(parts: dict[str, bytes]) -> str:
    digest = hashlib.sha256()
    for name, content in parts.items():
        digest.update(f"{name} {len(content)}\n".encode() + content)
    return digest.hexdigest()[:16]


def archive(parts: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as bundle:
        for name, content in parts.items():
            # A bare ZipInfo has a fixed date, so equal sources give equal bytes.
            bundle.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


class BundleAction(ActionBase):
    """Runs the task's module, and sends the bundle if the module asks for it."""

    _supports_check_mode = True

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        try:
            self._check_spelling(task_vars or {})
            return self.perform(dict(self._task.args), task_vars or {})
        except PaddockError as error:
            return {"failed": True, "msg": str(error)}
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)
            # The arguments go back to the main process with the result. Each value's origin would make that slow.
            self._task.args = resident.plain(self._task.args)

    def _check_spelling(self, task_vars: dict[str, Any]) -> None:
        """A role answers for its own variables. Our playbooks do for all, since a typo can leave a role out."""
        collection, _, role = task_vars.get("ansible_role_name", "").rpartition(".")
        if "paddock_roles" in task_vars:
            spelling.check_variables(task_vars, sorted(os.listdir(spelling.ROLES)))
            for warning in spelling.stray_groups(task_vars["groups"]):
                self._display.warning(warning)
        elif collection == "paddock.batch":
            spelling.check_variables(task_vars, [role])

    def perform(self, args: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        return self.execute(self._task.action, args, task_vars)

    def execute(self, module: str, args: dict[str, Any], task_vars: dict[str, Any] | None) -> dict[str, Any]:
        name, parts = module.rpartition(".")[2], contents()
        current = version(parts)
        spec = importlib.import_module(f"..modules.{name}", __package__).SPEC
        if "bundle" in spec["argument_spec"]:
            args = {**args, "bundle": current}

        def call() -> dict[str, Any]:
            found = resident.call(self, current, name, spec, args, task_vars or {})
            return found or self._execute_module(f"paddock.batch.{name}", args, task_vars=task_vars)

        result = call()
        if not result.get("bundle_missing"):
            return result
        folder = self._connection._shell.tmpdir or self._make_tmp_path()
        remote = self._transfer_data(f"{folder.rstrip('/')}/bundle.zip", archive(parts))
        self._fixup_perms2((folder, remote))
        sent = self._execute_module(
            "paddock.batch.bundle", {"archive": remote, "version": current}, task_vars=task_vars
        )
        if sent.get("failed"):
            return sent
        result = call()
        if result.get("bundle_missing"):
            raise PaddockError("Another run is installing another version of Paddock. Run again.")
        return {**result, "changed": True}
