"""python -m tests.lab: start and remove lab hosts."""

import argparse
import shutil
from pathlib import Path

from . import confinement, containers, images
from .host import Spec
from .lab import DEFAULT, LABS, Lab
from .shell import LabError, private_name, say


def parse_host(word):
    """NAME[:GROUP,GROUP[:IMAGE]]"""
    name, groups, image = [*word.split(":"), "", ""][:3]
    return name, Spec(tuple(filter(None, groups.split(","))), image or "bare")


def remove_everything():
    for name in containers.lab_names() | {folder.name for folder in LABS.glob("*")}:
        say(f"Removing the lab '{name}'")
        Lab(name).down()
    confinement.remove_subtree()
    images.remove_all()
    shutil.rmtree(LABS, ignore_errors=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.lab", description=__doc__)
    parser.add_argument("--name", default=DEFAULT, help="which lab")
    parser.add_argument("--private", action="store_true", help="make the name unique to this checkout")
    parser.add_argument("--inventory", type=Path, help="a folder for the inventory")
    verbs = parser.add_subparsers(dest="verb", required=True)
    verbs.add_parser("up").add_argument("hosts", nargs="+", type=parse_host, metavar=parse_host.__doc__)
    verbs.add_parser("images", help="build the images")
    verbs.add_parser("down", help="remove one lab")
    verbs.add_parser("purge", help="remove every lab, with the images")
    shell = verbs.add_parser("sh", help="run a script on a host")
    shell.add_argument("host")
    shell.add_argument("script")
    args = parser.parse_args()
    lab = Lab(private_name(args.name) if args.private else args.name, args.inventory)
    if args.verb == "up":
        lab.up(**dict(args.hosts))
    elif args.verb == "images":
        for kind in images.STOCKED:
            images.image(kind)
        images.machine_files()
    elif args.verb == "down":
        lab.down()
    elif args.verb == "purge":
        remove_everything()
    else:
        done = lab[args.host].run(args.script)
        print(done.stdout + done.stderr, end="")
        raise SystemExit(done.returncode)


try:
    main()
except LabError as error:
    raise SystemExit(str(error)) from None
