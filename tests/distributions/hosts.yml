---
all:
  hosts:
    solo:
      ansible_host: 127.0.0.1
      ansible_port: 2222
      ansible_user: root
      ansible_host_key_checking: false
      htcondor_knobs: {ENABLE_KERNEL_TUNING: false}
      cgroups_groups:
        batch: {memory_max: 2G}
  children:
    htcondor_manager: {hosts: {solo: }}
    htcondor_submit: {hosts: {solo: }}
    htcondor_execute: {hosts: {solo: }}
