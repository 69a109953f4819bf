import secrets
import shutil

import pytest

from tests.actors.cluster.support import sql
from tests.released import RELEASES, SCHEMA


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture(params=["state.json", "state.db", "postgres.sql"])
def location(request, release, tmp_path):
    """A copy of one of the release's stores."""
    sample = shutil.copytree(release, tmp_path / "copy") / request.param
    if sample.suffix != ".sql":
        return sample
    url, schema = request.getfixturevalue("postgres").url, f"test_{secrets.token_hex(6)}"
    sql(url, sample.read_text().replace(SCHEMA, schema))
    return f"{url}&schema={schema}"
