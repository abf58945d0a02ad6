import gzip
import json

import pytest

from elmod_assets.cli.request import Request
from elmod_assets.lineage.totals import totals


def test_the_papers_recipe_adds_up_before_anything_is_built(tmp_path):
    crawls = ["CC-MAIN-2025-13", "CC-MAIN-2024-10"]
    (tmp_path / "collinfo.json").write_text(json.dumps([{"id": crawl} for crawl in crawls]))
    for crawl in crawls:
        (folder := tmp_path / "crawl-data" / crawl).mkdir(parents=True)
        paths = "\n".join(f"crawl-data/{crawl}/{number}.warc.gz" for number in range(900))
        (folder / "warc.paths.gz").write_bytes(gzip.compress(paths.encode()))
    settings = [f"crawl.index_url={tmp_path}/collinfo.json", f"crawl.data_url={tmp_path}"]
    settings += ["english=null", "code=null"]
    request = Request.checked(str(tmp_path / "home"), [], [], None, "paper", settings, None)
    *parts, total = totals(request.catalog, request.assets)
    by_part = {row["part"].partition(":")[0]: row for row in parts}
    assert list(by_part) == ["crawls", "judge_labels", "rephrased_corpus", "training"]
    assert (by_part["crawls"]["part"], by_part["crawls"]["basis"]) == ("crawls: 1,800 files", "usual rates")
    assert (total["cpu_hours"], total["stored_files"]) == (pytest.approx(25), 5400)
    assert total["llm_tokens"] == 2 * 1_470_000_000 + by_part["judge_labels"]["llm_tokens"]
    assert total["gpu_hours"] == pytest.approx(55_000, rel=0.02), "as the paper reports"
    assert not (tmp_path / "home").exists()
