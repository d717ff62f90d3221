"""Machines that exist only as ads in a lab's collector, and the manual's inventory file pointed at it."""

import json

import yaml

from tests import docs

ADVERTISE = """
import classad2, htcondor2, json
ads = [classad2.ClassAd(ad) for ad in json.load(open("/root/ads.json"))]
for first in range(0, len(ads), 500):
    htcondor2.Collector().advertise(ads[first : first + 500], "UPDATE_STARTD_AD")
"""


def slot(machine, number=1, **attributes):
    return {
        "MyType": "Machine",
        "Name": f"slot{number}@{machine}",
        "Machine": machine,
        "SlotID": number,
        "MyAddress": "<127.0.0.1:1>",
        "PartitionableSlot": True,
        "State": "Owner",
        "Requirements": False,
        "TotalCpus": 32.0,
        "TotalMemory": 128000,
        "Arch": "X86_64",
        "OpSysAndVer": "AlmaLinux9",
        "CondorVersion": "$CondorVersion: 23.9.6 $",
        "Advertised": True,
        **attributes,
    }


def advertise(host, ads):
    host.write("/root/ads.json", json.dumps(ads))
    host.python(ADVERTISE)
    host.wait(f"test $(condor_status -constraint Advertised -af Name | wc -l) -ge {len(ads)}")


def source(host, folder, **changes):
    """The path of the example, with some options replaced."""
    options = yaml.safe_load(docs.example("inventory.md", "inventory"))
    options.update({"collector": host.address, "cache_connection": str(folder / "cache"), **changes})
    path = folder / "pool.yml"
    path.write_text(yaml.safe_dump(options))
    return path
