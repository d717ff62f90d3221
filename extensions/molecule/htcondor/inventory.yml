---
all:
  vars:
    scenario_hosts: ["cm:htcondor_manager,htcondor_submit,htcondor_execute"]
    scenario_roles: [htcondor]
    htcondor_knobs: {NUM_CPUS: 4}
    htcondor_attributes: {Rack: r12}
