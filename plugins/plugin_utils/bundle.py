"""Building the bundle from the installed collection, and sending it when a module asks for it."""

from __future__ import annotations

import hashlib
import io
import zipfile
from pathlib import Path
from typing import Any

from ansible.plugins.action import ActionBase

COLLECTION = Path(__file__).parents[2]
PACKAGE = "ansible_collections/paddock/batch"
LAUNCHER = b"""\
import os, sys
sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.realpath(__file__))))
import paddock
sys.exit(paddock.main())
"""


def contents() -> dict[str, bytes]:
    found = {"bin/paddock": LAUNCHER, "paddock.py": (COLLECTION / "python/paddock.py").read_bytes()}
    for folder in ("agents", "plugins/module_utils"):
        for path in sorted((COLLECTION / folder).rglob("*.py")):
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
    """Runs the task's module with the option `bundle`. A host that has that version costs one round trip."""

    _supports_check_mode = True

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        try:
            return self.execute(self._task.action, self._task.args, task_vars)
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)

    def execute(self, module: str, args: dict[str, Any], task_vars: dict[str, Any] | None) -> dict[str, Any]:
        parts = contents()
        args = {**args, "bundle": version(parts)}
        result = self._execute_module(module, args, task_vars=task_vars)
        if not result.get("bundle_missing"):
            return result
        folder = self._connection._shell.tmpdir or self._make_tmp_path()
        remote = self._transfer_data(f"{folder.rstrip('/')}/bundle.zip", archive(parts))
        self._fixup_perms2((folder, remote))
        sent = self._execute_module(
            "paddock.batch.bundle", {"archive": remote, "version": args["bundle"]}, task_vars=task_vars
        )
        if sent.get("failed"):
            return sent
        result = self._execute_module(module, args, task_vars=task_vars)
        if result.get("bundle_missing"):
            return {"failed": True, "msg": "Another run is installing another version of Paddock. Run again."}
        return {**result, "changed": True}
