import os

import pytest
from hypothesis import settings

from labkit.model.hub import DEFAULT_MODEL, ModelUnavailable, fetch_model

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def missing():
    """Skips a test whose outside tool is absent. `.ci/run` installs them all, so there it fails instead."""
    return pytest.fail if os.environ.get("LABKIT_NO_SKIPS") else pytest.skip


@pytest.fixture(scope="session")
def smollm_folder(missing):
    try:
        return fetch_model(DEFAULT_MODEL)
    except ModelUnavailable as error:
        missing(str(error))
