"""Gives each step of paddock.batch.maintain the playbook's variables and what the nodes have said in this run."""

from __future__ import annotations

import os
from typing import Any

from ansible.errors import AnsibleError

from ..module_utils import values
from ..module_utils.errors import PaddockError
from ..plugin_utils import maintain
from ..plugin_utils.bundle import BundleAction

FACT = "paddock_maintain"
# Each wave includes the next, and Python's stack is not endless.
MAX_WAVES = 100


class ActionModule(BundleAction):
    def perform(self, args: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        given = {
            key.removeprefix(maintain.PREFIX): value
            for key, value in task_vars.items()
            if key.startswith(maintain.PREFIX)
        }
        request = maintain.parse(
            {key: self._templar.template(value) if key in maintain.DEFAULTS else None for key, value in given.items()}
        )
        # An action runs in a child of ansible-playbook.
        request["run"] = maintain.run_id(os.getppid())
        if args.get("step") == "survey":
            self._check_tasks(request["tasks"])
            coordinator = self._coordinator(request["coordinator"], task_vars["groups"], request["order"]["name"])
        elif args.get("step") == "plan":
            request["wave"] = task_vars.get("paddock_plan", {}).get("wave", 0) + 1
            request["last"] = request["wave"] > MAX_WAVES
            answering = set(task_vars["ansible_play_hosts"])
            request["nodes"] = {host: task_vars["hostvars"][host]["ansible_facts"][FACT]["node"] for host in answering}
            request["silent"] = [host for host in task_vars["ansible_play_hosts_all"] if host not in answering]
        else:
            node = request["node"] = task_vars["ansible_facts"][FACT]["node"]
            request["ticket"] = task_vars["paddock_plan"]["advance"][task_vars["inventory_hostname"]]
            request["alive"] = {node["claim"]: maintain.is_alive(node["claim"], request["run"])}
        result = self.execute("paddock.batch.htcondor_maintain", {**args, "request": request}, task_vars)
        if "node" in result:
            # A fact, unlike a registered result, outlasts the tasks that a host skips.
            known = {"node": result["node"], "next": result.get("next", ""), "upgrade": result.get("upgrade")}
            result["ansible_facts"] = {FACT: known}
        if args.get("step") == "survey":
            result.update(
                coordinator=coordinator, tasks=request["tasks"], reboot_timeout=int(request["reboot_timeout"])
            )
        return result

    def _check_tasks(self, path: str) -> None:
        """A file that does not load must not be found out after a drain of days."""
        try:
            tasks = self._loader.load_from_file(path) if path else [{}]
        except AnsibleError as error:
            raise PaddockError(f"maintain_tasks: {path} does not load: {error}") from error
        if not (tasks and isinstance(tasks, list) and all(isinstance(t, dict) and "hosts" not in t for t in tasks)):
            raise values.invalid("maintain_tasks", path, "is not a list of tasks. It has no `hosts` and no `tasks`.")

    @staticmethod
    def _coordinator(given: object, groups: dict[str, list[str]], roll: str) -> str:
        if given is None and roll and not groups.get("htcondor_manager"):
            # A node that the roll breaks would take the ledger with it.
            raise PaddockError("The inventory has no htcondor_manager. Add the manager, or set maintain_coordinator.")
        if given is None:
            return min(groups.get("htcondor_manager") or groups["htcondor_execute"])
        if str(given).strip() not in groups["all"]:
            raise values.invalid("maintain_coordinator", given, "is not a host of the inventory.")
        return str(given).strip()
