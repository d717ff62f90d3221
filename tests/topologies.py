"""Generated hosts, for tests and benchmarks of placement."""

from ansible_collections.paddock.batch.plugins.module_utils.topology import Cpu


def topology(nodes, caches, cores, threads, interleaved=False):
    """Each count is per the level above. Interleaved, all cores' first threads come first, as on most x86 servers."""
    total = nodes * caches * cores

    def number(core, thread=0):
        return core + thread * total if interleaved else core * threads + thread

    return sorted(
        Cpu(number(core, thread), number(core), number(core - core % cores), node, node)
        for core in range(total)
        for node in [core // (caches * cores)]
        for thread in range(threads)
    )
