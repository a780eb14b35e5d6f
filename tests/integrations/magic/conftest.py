import pytest
from mmengine.logging import MMLogger


@pytest.fixture(autouse=True)
def cache_folder(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("MPVIT_CACHE", str(folder))
    return folder


@pytest.fixture
def logged(monkeypatch):
    """What mmengine's loggers are told. They outlive a test, and keep writing to the stream of an earlier one."""
    lines = []
    monkeypatch.setattr(MMLogger, "handle", lambda _, record: lines.append(record.getMessage()))
    return lambda: "\n".join(lines)
