import pytest

from dpaudit.testing.context import RunningTest, running


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_pyfunc_call():
    """These tests see the assertions as a caller outside pytest does, whatever the options."""
    with running(RunningTest()):
        return (yield)
