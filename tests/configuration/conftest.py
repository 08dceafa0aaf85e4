import pytest

from gateway.config import ConfigError, apply_file


@pytest.fixture
def apply(db, tmp_path):
    """Applies text or bytes as a file."""

    def run(content, **options):
        path = tmp_path / "turnout.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return apply_file(path, **options)

    return run


@pytest.fixture
def refusal(apply):
    def run(content, **options):
        with pytest.raises(ConfigError) as caught:
            apply(content, **options)
        return str(caught.value)

    return run
