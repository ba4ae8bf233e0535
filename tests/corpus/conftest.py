from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).resolve().parents[3] / "shared"
    if not (folder / "traces").is_dir():
        pytest.skip("the public traces are not beside this checkout")
    return folder


@pytest.fixture
def write(tmp_path):
    """Writes a file under the test's folder, byte for byte, and returns its path."""

    def write(name, content, encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return write
