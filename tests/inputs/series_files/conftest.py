import pytest

from xpcf.inputs.series_files.reader import read_series


@pytest.fixture
def read(tmp_path):
    def read_text(text, *args, **options):
        path = tmp_path / "index.txt"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_series(path, *args, **options)

    return read_text
