import pytest

from harness.store.filesystem import resolve_output_uri


@pytest.mark.parametrize("uri", ["s3://lab/a b", "s3://lab/a b/", "S3://lab//a b", "s3:/lab/a b"])
def test_s3_uri_is_normalized(uri):
    assert resolve_output_uri(uri) == "s3://lab/a b"
