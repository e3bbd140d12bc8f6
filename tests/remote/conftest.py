import os
from unittest import mock

import pytest

from gridshard.remote import access
from gridshard.remote import path as remote_path


@pytest.fixture(autouse=True)
def no_other_host_and_no_waiting(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(remote_path, "FIRST_WAIT", 0.001)
    with mock.patch.dict(os.environ):  # a build leaves its keys there
        yield
    access._granted.clear()
