import os

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def reports_only_where_they_differ(request, monkeypatch):
    """Drawing takes longer than all the rest of a tiny build."""
    drawing = (
        "report",
        "kinds",
        "points",
        "projections",
        "doubts",
        "users_files",
        "test_module",
        "with_a_report",
    )
    if not any(each in request.node.nodeid for each in drawing):
        monkeypatch.setattr("support.report_is_up_to_date", lambda _: True)
