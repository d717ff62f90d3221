"""Which jobs may be evicted when their node is wanted back."""

from __future__ import annotations

ATTRIBUTE = "isPreemptable"
# For a startd's policy.
JOB = f"(TARGET.{ATTRIBUTE} =?= true)"
# For a query of slot ads, which have the attribute only under KNOBS. There, MY is the query.
SLOT = f"({ATTRIBUTE} =?= true)"
KNOBS = {"STARTD_JOB_ATTRS": f"$(STARTD_JOB_ATTRS) {ATTRIBUTE}"}
