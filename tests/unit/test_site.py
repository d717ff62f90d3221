import pytest
from ansible_collections.paddock.batch.plugins.filter.site_roles import site_roles
from ansible_collections.paddock.batch.plugins.module_utils.errors import PaddockError
from ansible_collections.paddock.batch.plugins.plugin_utils import spelling

ROLES = [role.name for role in spelling.ROLES.iterdir()]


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


@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        ("htcondor_knob", "htcondor_knobs"),
        ("cgroup_groups", "cgroups_groups"),
        ("cpuset_system", "cpusets_system"),
        ("oomwatch_policy", "oomwatch_policies"),
        ("oomwatch_dryrun", "oomwatch_dry_run"),
        ("oom_watch_protect", "oomwatch_protected"),
        ("defrag_intervall", "defrag_interval"),
        ("HTCondor_gpus", "htcondor_gpus"),
        ("drmaa_category", "drmaa_categories"),
    ],
)
def test_a_misspelt_variable_is_refused(wrong, right):
    with pytest.raises(PaddockError, match=f"{wrong} is not .* Did you mean {right}"):
        spelling.check_variables(["ansible_user", wrong], ROLES)


def test_only_the_near_misses_of_the_given_roles_are_refused():
    own = ["htcondor_knobs_gpu", "htcondor_knobs2", "htcondor_cpus", "htcondor_password", "vault_htcondor_secret"]
    registered = [f"{role}_result" for role in ROLES]
    assert spelling.check_variables([*own, *registered, "htcondor_secret", "defrag"], ROLES) is None
    assert spelling.check_variables(["htcondor_role"], ["cgroups"]) is None


def test_groups_that_were_meant_as_ours_are_named():
    groups = {"htcondor_manager": ["cm"], "htcondor_execute": ["a"], "htcondor_execute_gpu": ["a"], "web": ["w"]}
    assert spelling.stray_groups({**groups, "htcondor": ["cm", "a"], "drmaa_submit": []}) == []
    submit, worker = spelling.stray_groups({**groups, "htcondor_submitt": ["cm"], "htcondor_worker": ["b"]})
    assert submit.endswith("htcondor_submitt. Did you mean htcondor_submit?")
    assert "htcondor_worker" in worker
