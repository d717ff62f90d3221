import pytest
from hypothesis import settings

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
