---
requires_ansible: ">=2.16.0"
plugin_routing:
  modules:
    cgroup:
      action_plugin: paddock.batch.with_bundle
    cgroup_info:
      action_plugin: paddock.batch.with_bundle
    cpuset:
      action_plugin: paddock.batch.with_bundle
    defrag:
      action_plugin: paddock.batch.with_bundle
    drmaa_info:
      action_plugin: paddock.batch.with_bundle
    drmaa_submit_host:
      action_plugin: paddock.batch.with_bundle
    htcondor_config:
      action_plugin: paddock.batch.with_bundle
    htcondor_info:
      action_plugin: paddock.batch.with_bundle
    oomwatch:
      action_plugin: paddock.batch.with_bundle
    status_info:
      action_plugin: paddock.batch.with_bundle
    htcondor_startd:
      action_plugin: paddock.batch.with_bundle
