---
cpusets_state: present
cpusets_parent: batch
cpusets_system: {}
cpusets_reservations: {}
cpusets_force: false
