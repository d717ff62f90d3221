"""Gathers what the audit registered for each host, and writes the report on the controller."""

from __future__ import annotations

import os
import time
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils import values
from ..module_utils.errors import PaddockError
from ..modules.audit_report import SPEC
from ..plugin_utils.audit import report, writing
from ..plugin_utils.bundle import COLLECTION


class ActionModule(ActionBase):
    _supports_check_mode = True
    _requires_connection = False
    _VALID_ARGS = frozenset(SPEC["argument_spec"])

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        try:
            return self._write(self._task.args.get("dest"), task_vars or {})
        except (PaddockError, OSError) as error:
            return {"failed": True, "msg": f"Cannot write the audit's report: {error}"}

    def _write(self, dest: object, task_vars: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(dest, (str, int)) or isinstance(dest, bool) or values.is_empty(dest):
            raise values.invalid("audit_dir", dest, "is not a folder. Write it like reports/audit.")
        roles, hosts = sorted(os.listdir(COLLECTION / "roles")), {}
        for name in task_vars["ansible_play_hosts_all"]:
            # Results hold text from jobs and hosts, which must not be templated.
            known = task_vars["hostvars"].raw_get(name)
            results = {role: known[f"{role}_result"] for role in roles if f"{role}_result" in known}
            hosts[name] = report.host(known.get("audit_host", {}), results, known.get("audit_failure"))
        whole = report.fleet(hosts, time.time())
        paths = writing.write(whole, os.path.abspath(os.path.expanduser(str(dest).strip())))
        self._display.display(f"{report.headline(whole['summary'])} See {paths['html']}")
        return {
            "changed": False,
            **paths,
            "summary": whole["summary"],
            "failures": {name: why for name, host in hosts.items() if (why := report.failure(host))},
            # AWX keeps these as the job's artifacts.
            "ansible_stats": {"data": {"paddock_audit": whole["summary"]}, "per_host": False, "aggregate": False},
        }
