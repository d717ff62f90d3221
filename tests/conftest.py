import pytest
from hypothesis import settings

from tests.lab import machine
from tests.lab.host import Spec
from tests.lab.lab import Lab
from tests.lab.shell import private_name

pytest.register_assert_rewrite("tests.integration")
settings.register_profile("quick", derandomize=True, max_examples=100, deadline=None, database=None)
settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests share its lab and run in order. Those in the virtual machine share one worker."""
    for item in items:
        if "vm" in item.fixturenames:
            item.add_marker(pytest.mark.vm)
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group("vm" if "vm" in item.fixturenames else item.path.stem))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """A kernel that has panicked says so only on its console."""
    report = yield
    if report.failed and (vm := item.funcargs.get("vm")):
        text = machine.console(vm.lab, vm.name).read_text(errors="replace")
        report.sections.append(("The virtual machine's console", text[-3000:]))
    return report


@pytest.fixture(scope="module")
def lab(request):
    """An empty lab for one test file: call lab.up(name=Spec(...))."""
    with Lab(private_name(request.path.stem.removeprefix("test_"))) as empty:
        yield empty


@pytest.fixture(scope="session")
def vm():
    """The virtual machine, booted once. Each test file leaves it as it found it."""
    with Lab(private_name("vm")) as own:
        yield own.up(vm1=Spec(image="vm"))["vm1"]
