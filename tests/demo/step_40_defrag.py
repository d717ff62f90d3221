"""An 8-core job starts on a full pool, and no ordinary job is evicted."""

from tests.lab import defrag, pool
from tests.lab.shell import LabError, say


def show(lab):
    cm = lab["cm"]
    cores = sum(map(int, cm.sh("condor_status -constraint PartitionableSlot -af TotalSlotCpus").split()))
    say(f"Filling the pool's {cores} cores with single-core jobs, with more waiting")
    first = pool.submit(cm, 'sleep "$((20 + $1 % 8 * 2))"', count=20 * cores, arguments="$(Process)")
    cluster = first.partition(".")[0]
    cm.wait("! condor_status -constraint 'PartitionableSlot && Cpus > 0' -af Name | grep -q .", timeout=240)
    say("Submitting an 8-core job")
    large = pool.submit(cm, request_cpus=8)
    cm.wait(defrag.slot_is("PaddockDefragUntil > time()"))
    print(cm.sh("paddock defrag plan"))
    ad = pool.wait(cm, large, "running")
    evicted = defrag.evictions(cm, f"ClusterId == {cluster}")
    waited = ad["JobCurrentStartDate"] - ad["QDate"]
    say(f"It started on {ad['RemoteHost']} after {waited} s, and {len(evicted)} jobs were evicted")
    pool.clear(cm)
    if evicted:
        raise LabError(f"Ordinary jobs were evicted: {', '.join(evicted)}")
