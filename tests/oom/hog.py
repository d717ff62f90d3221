#!/usr/bin/python3
"""A memory hog for lab hosts. It grows at a steady rate up to a size, and then stays."""

import argparse
import mmap
import os
import signal
import time

MIB = 2**20
parser = argparse.ArgumentParser()
parser.add_argument("size", type=int, help="MiB")
parser.add_argument("--rate", type=float, default=100, help="MiB a second")
parser.add_argument("--term", choices=("die", "exit", "ignore"), default="die")
parser.add_argument("--log", help="a file that gets a line for each SIGTERM")
parser.add_argument("--forks", action="store_true", help="keep starting children")
parser.add_argument("--stay", type=float, default=600)
args = parser.parse_args()


def on_term(*_):
    if args.log:
        with open(args.log, "a") as log:
            print("TERM", file=log)
    if args.term == "exit":
        os._exit(0)


if args.term != "die":
    signal.signal(signal.SIGTERM, on_term)
if args.forks and not os.fork():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    while True:
        if os.fork():
            os._exit(0)
        time.sleep(0.002)
memory, start = mmap.mmap(-1, args.size * MIB, mmap.MAP_PRIVATE), time.monotonic()
block = b"x" * MIB
for done in range(args.size):
    memory.write(block)
    time.sleep(max(start + done / args.rate - time.monotonic(), 0))
time.sleep(args.stay)
