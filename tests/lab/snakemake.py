"""Snakemake for a lab host, fetched by pip on the machine that holds the lab."""

import hashlib
import shutil
import subprocess
from pathlib import Path

from .shell import BIN, CACHE, lock, run

PINS = Path(__file__).with_suffix(".txt")
FOLDER = "/srv/snakemake"


def install(host):
    """Unpack it on the host, and add it to the path of the host's Python."""
    version = host.sh("python3 -c 'import sysconfig; print(sysconfig.get_python_version())'")
    cached = CACHE / f"snakemake-{version}-{hashlib.sha256(PINS.read_bytes()).hexdigest()[:12]}.tar"
    with lock("snakemake"):
        if not cached.exists():
            partial = CACHE / "snakemake-partial"
            shutil.rmtree(partial, ignore_errors=True)
            options = ["--no-deps", "--no-compile", f"--python-version={version}", f"--target={partial}/tree"]
            run(BIN / "python", "-m", "pip", "install", *options, f"--requirement={PINS}")
            run("tar", "--create", f"--file={partial}/tar", "--mode=a+rX", f"--directory={partial}/tree", ".")
            (partial / "tar").rename(cached)
            shutil.rmtree(partial)
    with cached.open("rb") as archive:
        # Its user compiles the modules on first use.
        script = f"install -d -o alice {FOLDER} && runuser -u alice -- tar x -C {FOLDER}"
        subprocess.run([*host.ssh_command(), script], stdin=archive, check=True)
    host.write(f"/usr/local/lib/python{version}/dist-packages/snakemake.pth", f"{FOLDER}\n")
