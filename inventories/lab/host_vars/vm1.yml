---
# The virtual machine has no route to the other hosts, so it is a pool of its own.
htcondor_roles: [manager, submit, execute]
htcondor_managers: [localhost]
