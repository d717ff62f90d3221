"""One lab host, as tests and the demo drive it."""

import json
import shlex
from dataclasses import dataclass, field

from .shell import LabError, run, wait_for


@dataclass(frozen=True)
class Spec:
    """A host to start. `image` is "bare", "vm" or another key of images.STOCKED."""

    groups: tuple = ()
    image: str = "bare"
    systemd: bool = True
    variables: dict = field(default_factory=dict)


class Host:
    def __init__(self, lab, name, address, port, source):
        self.lab, self.name, self.address, self.port = lab, name, address, port
        # With the lab's network gone, binding fails, and no packet takes the machine's default route.
        self.bind = f"-oBindAddress={source}"

    def ssh_command(self, user="root"):
        key = self.lab.folder / "key"
        options = [*self.lab.ssh_options, self.bind, "-i", str(key), "-p", str(self.port)]
        return ["ssh", *options, f"{user}@{self.address}"]

    def run(self, script, user="root", check=False, timeout=300, **options):
        """Run a shell script over SSH and return the completed process."""
        return run(*self.ssh_command(user), script, check=check, timeout=timeout, **options)

    def sh(self, script, **options):
        """Return the output of a shell script that must succeed."""
        return self.run(f"set -e; {script}", check=True, **options).stdout.strip()

    def json(self, script, **options):
        return json.loads(self.sh(script, **options))

    def python(self, code, **options):
        return self.sh("python3 -", input=code, **options)

    def write(self, path, text, mode="644", **options):
        quoted = shlex.quote(str(path))
        self.sh(f'mkdir -p "$(dirname {quoted})"; cat > {quoted}; chmod {mode} {quoted}', input=text, **options)

    def wait(self, script, timeout=120, **options):
        """Return the output of a script once it succeeds."""

        def probe():
            done = self.run(script, **options)
            return done.returncode == 0 and done

        return wait_for(probe, f"`{script}` on {self.name}", timeout).stdout.strip()

    def wait_until_booted(self):
        self.wait(
            "test ! -d /run/systemd/system || systemctl is-system-running --wait | grep -E 'running|degraded'",
            timeout=600 if self.port != 22 else 120,
        )

    def module(self, module, args=None, *, check=False, fails=False, extra=()):
        """Call a module of the collection ad hoc, with --diff, and return its result."""
        argv = [self.name, "-m", f"paddock.batch.{module}", *(["-a", json.dumps(args)] if args else []), *extra]
        play = self.lab.ansible("ansible", *argv, check=check, fails=fails)
        if not play.results:
            raise LabError(play.output)
        return play.results[-1]["result"]

    def role(self, role, variables=None, **options):
        """Apply one role of the collection to this host."""
        return self.lab.play([{"role": f"paddock.batch.{role}"}], self.name, variables, **options)

    def reboot(self):
        self.lab.reboot(self)
