---
drmaa_state: present
drmaa_engine: gridengine
drmaa_master: ""
drmaa_host_name: ""
drmaa_admin_host: "{{ drmaa_master }}"
drmaa_register: "{{ drmaa_admin_host in groups.all }}"
drmaa_packages: []
drmaa_library: ""
drmaa_sge_root: ""
drmaa_sge_cell: ""
drmaa_queue: ""
drmaa_categories: {}
drmaa_parallel_environment: smp
drmaa_gpu_resource: ""
drmaa_environment: {}
drmaa_services: []
drmaa_users: []
drmaa_python: ""
drmaa_prove: changed
drmaa_deadline: 60s
