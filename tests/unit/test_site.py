import pytest
from ansible_collections.paddock.batch.plugins.filter.site_roles import site_roles


@pytest.mark.parametrize(
    ("variables", "groups", "roles"),
    [
        (["cpusets_result"], ["htcondor_execute"], "cgroups htcondor oomwatch"),
        (["defrag_state"], ["htcondor_manager"], "htcondor defrag"),
        (["defrag_state", "oomwatch_release"], ["htcondor_submit"], "htcondor oomwatch"),
        (["cpusets_system"], ["drmaa_submit"], "cgroups cpusets drmaa"),
    ],
)
def test_groups_and_variables_choose_the_roles(variables, groups, roles):
    assert site_roles(variables, groups) == roles.split()
