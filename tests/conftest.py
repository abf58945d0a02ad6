import os
import shutil

import pytest
from hypothesis import settings

os.environ.update(HF_HUB_OFFLINE="1", HF_DATASETS_OFFLINE="1", NO_PROXY="127.0.0.1,localhost")
os.environ.pop("ELMOD_HOME", None)
settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

from support import DATA, NO_LLM, REAL, build, make_home  # noqa: E402

from elmod_assets.collector import collect_less_often  # noqa: E402

collect_less_often()


@pytest.fixture(scope="session")
def built_sample(tmp_path_factory):
    """Shared, so only for reading."""
    return build(make_home(tmp_path_factory.mktemp("sample") / "home", NO_LLM), "data_card")


@pytest.fixture
def sample(built_sample, tmp_path):
    shutil.copytree(built_sample.home.path, tmp_path / "home")
    return make_home(tmp_path / "home")


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip("the real test data is not beside the repository")
    return DATA


@pytest.fixture(scope="session")
def real(data, tmp_path_factory):
    """Both real crawls, curated and scored. Shared, so only for reading."""
    catalog = make_home(
        tmp_path_factory.mktemp("real") / "home", REAL, crawls={"CC-MAIN-2090-01": [], "CC-MAIN-2090-05": []}
    )
    return build(catalog, "fwe_de_scores", "topic_labels")
