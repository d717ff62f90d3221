---
- name: Converge the submit host
  paddock.batch.drmaa_client:
    state: "{{ drmaa_state }}"
    engine: "{{ drmaa_engine }}"
    master: "{{ drmaa_master }}"
    host_name: "{{ drmaa_host_name }}"
    register: "{{ drmaa_register }}"
    packages: "{{ drmaa_packages }}"
    library: "{{ drmaa_library }}"
    sge_root: "{{ drmaa_sge_root }}"
    sge_cell: "{{ drmaa_sge_cell }}"
    queue: "{{ drmaa_queue }}"
    categories: "{{ drmaa_categories }}"
    parallel_environment: "{{ drmaa_parallel_environment }}"
    gpu_resource: "{{ drmaa_gpu_resource }}"
    environment: "{{ drmaa_environment }}"
    services: "{{ drmaa_services }}"
    users: "{{ drmaa_users }}"
    python: "{{ drmaa_python }}"
    prove: "{{ drmaa_prove }}"
    deadline: "{{ drmaa_deadline }}"
    final: "{{ drmaa_final }}"
  register: drmaa_result
