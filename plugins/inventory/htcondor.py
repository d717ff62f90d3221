from __future__ import annotations

DOCUMENTATION = r"""
name: htcondor
short_description: Execute hosts from an HTCondor collector
description:
  - Asks a collector once, and puts each machine that runs a startd into the group C(htcondor_execute).
  - Expressions see each attribute by its name. Hosts get them all in the variable C(htcondor_ad).
  - A wrong option, a collector that does not answer or an answer with no host ends the Ansible command.
author: The Paddock maintainers (!UNKNOWN)
requirements:
  - HTCondor's Python bindings on the controller (the package C(htcondor))
extends_documentation_fragment:
  - ansible.builtin.constructed
  - ansible.builtin.inventory_cache
options:
  plugin:
    description: Marks the file as this plugin's.
    type: str
    required: true
    choices: [paddock.batch.htcondor]
  collector:
    description:
      - C(HOST) or C(HOST:PORT). Of a list, the first that answers is used.
      - The default is C(COLLECTOR_HOST) in the controller's HTCondor configuration.
    type: raw
  constraint:
    description: A ClassAd expression. A machine is listed if it is true of one of its static or partitionable slots.
    type: raw
  attributes:
    description:
      - Slot attributes to fetch besides C(Machine), C(OpSysAndVer), C(Arch), C(TotalCpus) and C(TotalMemory).
      - Those that O(compose), O(groups) and O(keyed_groups) name are fetched anyway.
    type: raw
  timeout:
    description: How long to wait for each collector.
    type: raw
    default: 20s
  allow_empty:
    description: Whether an answer with no host is fine.
    type: bool
    default: false
"""

EXAMPLES = r"""
plugin: paddock.batch.htcondor
collector: cm.example.org
constraint: TotalCpus >= 32
keyed_groups:
  - {key: Rack, prefix: rack}
groups:
  offline: PaddockOffline is defined
"""

import json
from typing import Any

from ansible.errors import AnsibleError, AnsibleParserError
from ansible.plugins.inventory import BaseInventoryPlugin, Cacheable, Constructable
from ansible.utils.unsafe_proxy import wrap_var

from ..module_utils.errors import PaddockError
from ..plugin_utils import collector

GROUP = "htcondor_execute"


class InventoryModule(BaseInventoryPlugin, Constructable, Cacheable):
    NAME = "paddock.batch.htcondor"

    def verify_file(self, path: str) -> bool:
        return super().verify_file(path) and path.endswith((".yml", ".yaml"))

    def parse(self, inventory: Any, loader: Any, path: str, cache: bool = True) -> None:
        super().parse(inventory, loader, path, cache)
        given = loader.load_from_file(path)
        if not isinstance(given, dict) or given.get("plugin") != self.NAME:
            raise AnsibleParserError(f"{path} is for another inventory plugin.")
        try:
            self._build(path, cache)
        except (PaddockError, AnsibleError) as error:
            # Ansible makes a warning of any exception here, and then runs the play on no hosts and exits 0.
            self.display.error(f"{path}: {error}", wrap_text=False)
            raise SystemExit(1) from None

    def _build(self, path: str, cache: bool) -> None:
        collector.check_keys(self._read_config_data(path), "options", list(self.get_options()))
        compose, groups, keyed = (self.get_option(name) for name in ("compose", "groups", "keyed_groups"))
        self._names = collector.names_in_expressions(compose, groups, keyed)
        query = collector.Query.parse(self.get_option, self._names)
        machines = self._machines(query, path, cache)
        self._results: dict[tuple[str, str], Any] = {}
        strict, self._extra_vars_win = self.get_option("strict"), self.get_option("use_extra_vars")
        self.inventory.add_group(GROUP)
        for host, ad in machines.items():
            # A node writes its own ad, so no text in it may become a template.
            variables = wrap_var(ad)
            self.inventory.add_host(host, GROUP)
            self.inventory.set_variable(host, "htcondor_ad", variables)
            variables = {**variables, "htcondor_ad": variables, "inventory_hostname": host}
            self._set_composite_vars(compose, variables, host, strict)
            if compose:
                variables.update(self.inventory.get_host(host).vars)
            self._add_to_groups(groups, variables, host, strict)
            self._add_host_to_keyed_groups(keyed, variables, host, strict, fetch_hostvars=False)

    def _machines(self, query: collector.Query, path: str, cache: bool) -> dict[str, dict[str, Any]]:
        key, caching = self.get_cache_key(path), self.get_option("cache")
        stored = self._cache.get(key) if caching and cache else None
        # One string, because Ansible is slow to load a cache of many small values.
        if stored and stored.get("query") == query.fingerprint:
            return json.loads(stored["machines"])
        machines = collector.machines(query.run(), query.projection, self.display.warning)
        if not machines and not self.get_option("allow_empty"):
            raise PaddockError(
                f"The collector has no machine with {query.constraint}. If that is fine, set allow_empty."
            )
        if caching:
            self._cache[key] = {"query": query.fingerprint, "machines": json.dumps(machines)}
        return machines

    def _compose(self, template: object, variables: dict[str, Any]) -> Any:
        """Ansible compiles an expression anew for each host. Hosts that agree on what it reads share its result."""
        names = self._names.get(template) if isinstance(template, str) else None
        if names is None or not names.pure:
            return super()._compose(template, variables)
        if template in variables and not self._extra_vars_win:
            return variables[str(template)]
        key = (str(template), repr([(name, variables[name]) for name in names.read if name in variables]))
        if key not in self._results:
            try:
                self._results[key] = (super()._compose(template, variables), None)
            except Exception as error:
                self._results[key] = (None, str(error))
        result, failure = self._results[key]
        if failure is not None:
            raise PaddockError(failure)
        return result

    def _add_to_groups(self, groups: dict[str, Any], variables: dict[str, Any], host: str, strict: bool) -> None:
        for group, condition in groups.items():
            try:
                joins = condition if isinstance(condition, bool) else self._compose(condition, variables)
            except Exception as error:
                if strict:
                    raise PaddockError(f"groups: {group} cannot be decided for {host}: {error}") from error
                continue
            if joins:
                self.inventory.add_host(host, self.inventory.add_group(self._sanitize_group_name(group)))
