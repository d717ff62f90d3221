from __future__ import annotations

DOCUMENTATION = r"""
name: native_specification
short_description: Translate a job's description into an engine's native specification
description:
  - Gives the text for Galaxy's C(nativeSpecification), Snakemake's C(--drmaa-args) or any DRMAA template.
  - What the engine cannot express in that text is refused.
author: The Paddock maintainers (!UNKNOWN)
positional: engine
options:
  _input:
    description:
      - Any of C(cores), C(memory) (the job's total), C(walltime), C(gpus), C(queue), C(parallel_environment),
        C(name), C(hold) and C(after).
    type: dict
    required: true
  engine:
    description: V(gridengine), V(torque), V(pbs) or V(slurm).
    type: str
    required: true
  parallel_environment:
    description: Grid Engine's parallel environment for a job with several cores that names none.
    type: str
    default: smp
  gpu_resource:
    description: Grid Engine's consumable for GPUs. Add C(/slot) if it is counted per slot.
    type: str
"""

EXAMPLES = r"""
# -pe smp 4 -l h_vmem=2048M -l h_rt=12:00:00
galaxy_specification: >-
  {{ {'cores': 4, 'memory': '8G', 'walltime': '12h'} | paddock.batch.native_specification('gridengine') }}
"""

RETURN = r"""
_value:
  description: The native specification.
  type: str
"""

from collections.abc import Callable

from ansible.errors import AnsibleFilterError

from ..module_utils.drmaa import native
from ..module_utils.errors import PaddockError


def native_specification(
    description: object, engine: str, parallel_environment: str | None = None, gpu_resource: str | None = None
) -> str:
    try:
        return native.translate(description, native.Dialect.parse(engine, parallel_environment, gpu_resource))
    except PaddockError as error:
        raise AnsibleFilterError(str(error)) from error


class FilterModule:
    def filters(self) -> dict[str, Callable[..., str]]:
        return {"native_specification": native_specification}
