"""A lab: some hosts, their inventory, and Ansible pointed at them."""

import json
import os
import secrets
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import yaml

from . import containers, machine
from .host import Host, Spec
from .shell import BIN, CHECKOUT, LabError, run, say

LABS = CHECKOUT / ".lab"
DEFAULT = "lab"


@dataclass(frozen=True)
class Play:
    """What one Ansible command did. Each result has `host`, `task` and `result`."""

    output: str
    results: list

    @property
    def changed(self):
        return [f"{entry['host']}: {entry['task']}" for entry in self.results if entry["result"].get("changed")]

    def values(self, key):
        """Every value that a task returned under this key."""
        return [entry["result"][key] for entry in self.results if key in entry["result"]]


class Lab:
    """Labs of different names share nothing but images. As a context manager, one is removed on exit."""

    def __init__(self, name=DEFAULT, inventory=None):
        self.name = name
        self.folder = LABS / name
        self.inventory = inventory or (CHECKOUT / "inventories/lab" if name == DEFAULT else self.folder / "inventory")
        self.ssh_options = [
            *("-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null", "-oLogLevel=ERROR"),
            *("-oIdentitiesOnly=yes", "-oBatchMode=yes", "-oConnectTimeout=60", "-oServerAliveInterval=30"),
            *("-oControlMaster=auto", "-oControlPersist=120", f"-oControlPath={self._sockets()}/%r@%h:%p"),
        ]

    def _sockets(self):
        # A socket's path has a limit of 108 bytes, which a deep checkout would pass.
        return Path.home() / ".ssh/paddock-lab" / self.name

    def __enter__(self):
        self.down()
        return self

    def __exit__(self, *error):
        self.down()

    def _known(self):
        state = self.folder / "hosts.json"
        return json.loads(state.read_text()) if state.exists() else {}

    def __getitem__(self, name):
        entry = self._known()[name]
        return Host(self, name, entry["address"], entry["port"], entry["source"])

    def up(self, **specs: Spec):
        """Start those of the named hosts that do not run yet."""
        self._sockets().mkdir(mode=0o700, parents=True, exist_ok=True)
        if not (self.folder / "key").exists():
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.folder / "key")
            (self.folder / "secret").write_text(secrets.token_urlsafe(32))
        known, subnet = self._known(), containers.subnet(self)
        for name, spec in specs.items():
            place = {"address": str(subnet[10 + len(known)]), "port": 22, "source": str(subnet[1])}
            if spec.image == "vm":
                place = {"address": "127.0.0.1", "port": machine.free_port(), "source": "127.0.0.1"}
            known[name] = {**place, **known.get(name, {}), "vm": spec.image == "vm"}
            known[name].update(groups=spec.groups, variables=spec.variables)
        self._publish(known)
        for name, spec in specs.items():
            if known[name]["vm"] and not machine.running(self, name):
                say(f"Booting {name}")
                machine.start(self, name, known[name]["port"])
            elif not known[name]["vm"] and not containers.running(self, name):
                say(f"Starting {name}")
                containers.start(self, name, known[name]["address"], spec)
        for name in specs:
            self[name].wait_until_booted()
        return self

    def _publish(self, known):
        (self.folder / "hosts.json").write_text(json.dumps(known))
        lines = [f"{entry['address']} {name}\n" for name, entry in known.items() if not entry["vm"]]
        (self.folder / "hosts").write_text("".join(["127.0.0.1 localhost\n", *lines]))
        variables = {
            "ansible_user": "root",
            "ansible_python_interpreter": "/usr/bin/python3",
            "ansible_pipelining": True,
            "ansible_ssh_private_key_file": str(self.folder / "key"),
            "ansible_ssh_args": " ".join(self.ssh_options),
            "ansible_timeout": 120,
            "htcondor_secret": (self.folder / "secret").read_text(),
        }
        hosts, children = {}, {}
        for name, entry in known.items():
            hosts[name] = {
                "ansible_host": entry["address"],
                "ansible_port": entry["port"],
                "ansible_ssh_common_args": self[name].bind,
                **entry["variables"],
            }
            for group in entry["groups"]:
                children.setdefault(group, {"hosts": {}})["hosts"][name] = None
        self.inventory.mkdir(parents=True, exist_ok=True)
        target = self.inventory / "hosts.yml"
        target.touch(mode=0o600)
        target.write_text(yaml.safe_dump({"all": {"vars": variables, "hosts": hosts, "children": children}}))

    def reboot(self, host):
        if self._known()[host.name]["vm"]:
            machine.reboot(host)
        else:
            containers.reboot(self, host.name)
            self._hang_up(f"*@{host.address}:*")
        host.wait_until_booted()

    def _hang_up(self, pattern):
        for connection in self._sockets().glob(pattern):
            run("ssh", "-O", "exit", "-S", connection, "lab", check=False)

    def down(self):
        self._hang_up("*")
        for name, entry in self._known().items():
            if entry["vm"]:
                machine.remove(self, name)
        containers.remove(self)
        (self.inventory / "hosts.yml").unlink(missing_ok=True)
        for folder in (self.folder, self._sockets()):
            shutil.rmtree(folder, ignore_errors=True)

    def plain(self, program, *argv, env=None):
        """Run an Ansible command just as a user would, and return its output."""
        return run(BIN / program, "-i", self.inventory, *argv, env={**os.environ, **(env or {})}, cwd=CHECKOUT).stdout

    def ansible(self, program, *argv, check=False, fails=False, env=None, cwd=CHECKOUT):
        """Run an Ansible command with --diff. It must fail if `fails`, and succeed otherwise."""
        with tempfile.NamedTemporaryFile("r", dir=self.folder) as results:
            environment = {
                **os.environ,
                "PATH": f"{BIN}:{os.environ['PATH']}",
                "ANSIBLE_CALLBACK_PLUGINS": str(Path(__file__).parent / "callback_plugins"),
                "ANSIBLE_LOAD_CALLBACK_PLUGINS": "1",
                "PADDOCK_LAB_RESULTS": results.name,
                **(env or {}),
            }
            flags = ["-i", self.inventory, "--diff", *(["--check"] if check else [])]
            done = run(BIN / program, *flags, *argv, check=False, env=environment, cwd=cwd)
            play = Play(done.stdout + done.stderr, [json.loads(line) for line in results])
        if bool(done.returncode) != fails:
            raise LabError(f"{program} exited {done.returncode}\n{play.output}")
        return play

    def playbook(self, playbook, variables=None, *, extra=(), **options):
        """Run a playbook by path or by its name in a collection, such as paddock.batch.site."""
        with tempfile.NamedTemporaryFile("w", dir=self.folder, suffix=".json") as file:
            json.dump(variables or {}, file)
            file.flush()
            return self.ansible("ansible-playbook", playbook, "-e", f"@{file.name}", *extra, **options)

    def play(self, steps, hosts="all", variables=None, **options):
        """Run one play. `steps` are all roles ({"role": name}) or all tasks."""
        kind = "roles" if "role" in steps[0] else "tasks"
        with tempfile.NamedTemporaryFile("w", dir=self.folder, suffix=".yml") as file:
            json.dump([{"hosts": hosts, "gather_facts": False, "vars": variables or {}, kind: steps}], file)
            file.flush()
            return self.playbook(file.name, **options)
