import pytest

from tests.scale_out.crew import Crew


@pytest.fixture
def crew(tmp_path, monkeypatch):
    monkeypatch.setattr("stream_mdl.service.sharing._CHANGEOVER_SECONDS", 0)
    crew = Crew(tmp_path / "state")
    yield crew
    crew.stop(*crew.workers)
