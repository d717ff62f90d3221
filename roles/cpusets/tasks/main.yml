---
- name: Converge the cpusets
  paddock.batch.cpuset:
    parent: "{{ cpusets_parent }}"
    system: "{{ cpusets_system | default({}, true) }}"
    reservations: "{{ cpusets_reservations if cpusets_state == 'present' else omit }}"
    state: "{{ cpusets_state }}"
    purge: true
    force: "{{ cpusets_force }}"
  register: cpusets_result
  tags: [cpusets]
