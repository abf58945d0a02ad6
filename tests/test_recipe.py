import re

import pytest

from elmod_assets.cli.request import Request
from elmod_assets.errors import ElmodError
from elmod_assets.recipe.load import BUILTIN, Draft, load_recipe


@pytest.mark.parametrize("name", BUILTIN)
def test_built_in_recipes_get_their_languages_filters(name):
    recipe = load_recipe(name)
    assert "und" in recipe.filters.document.stop_words
    assert "the" in recipe.english.filters.document.stop_words
    assert not recipe.code.filters.line.enabled


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("filters.document.min_wrods=3", "did you mean filters.document.min_words?"),
        ("min_words=3", "min_words?"),
        ("mix.min_score=7", "mix.min_score is 7"),
        ("mix.weights.germna=1", "did you mean german?"),
        ("dedup.bands=40", "need more permutations"),
        ("language=xx", "There is no language xx"),
        ("mix.min_score", "KEY=VALUE"),
    ],
)
def test_a_wrong_setting_is_refused_by_name(setting, message):
    with pytest.raises(ElmodError, match=re.escape(message)):
        load_recipe("demo", [setting])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_recipe_reads_the_same_however_it_was_saved(tmp_path, encoding):
    text = "\r\nextends: demo\r\n\r\nmix:\r\n  min_score: 3\r\nlists: {exclude: [bücher.example]}\r\n"
    (tmp_path / "r.yaml").write_bytes(text.encode(encoding))
    expected = load_recipe("demo", ["mix.min_score=3", "lists.exclude=bücher.example"])
    assert load_recipe(str(tmp_path / "r.yaml")) == expected


def test_a_relative_path_is_relative_to_its_recipe(tmp_path):
    (tmp_path / "base.yaml").write_text("english: {paths: text.jsonl}")
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner" / "r.yaml").write_text("extends: ../base.yaml")
    assert load_recipe(str(tmp_path / "inner" / "r.yaml")).english.paths == [str(tmp_path / "text.jsonl")]


def test_a_section_given_twice_is_refused(tmp_path):
    (tmp_path / "r.yaml").write_text("mix: {min_score: 3}\nmix: {max_epochs: 2}\n")
    with pytest.raises(ElmodError, match="mix is given twice"):
        load_recipe(str(tmp_path / "r.yaml"))


def test_weights_given_whole_replace_the_defaults_and_one_weight_changes_only_itself():
    assert load_recipe("demo", ["mix.weights={german: 1, code: 1}"]).mix.weights == {"german": 1, "code": 1}
    weights = load_recipe("demo", ["mix.weights.code=0", "mix.weights.english=1"]).mix.weights
    assert weights == {"german": 0.4, "rephrased": 0.05, "english": 1, "code": 0}


def test_numbers_are_keys_in_a_file_and_with_set_and_survive_saving(tmp_path):
    (file := tmp_path / "own.yaml").write_text("extends: demo\nmix: {cluster_weights: {2: 2, 5: 4}}\n")
    draft = Draft.read(str(file)).with_settings(
        ["mix.cluster_weights.5=3", "mix.score_curve={0: 0.5, 100: 4}"]
    )
    file.write_text(draft.to_yaml())
    mix = Draft.read(str(file)).resolve().mix
    assert (mix.cluster_weights, mix.score_curve) == ({2: 2, 5: 3}, {0: 0.5, 100: 4})
    with pytest.raises(ElmodError, match="score_curve needs a weight above 0"):
        draft.with_settings(["mix.score_curve={0: 0}"])


def test_null_leaves_a_source_out_with_its_weights():
    recipe = load_recipe("laptop", ["english=null", "instruct=null", "mix.weights.code=0.2"])
    assert not recipe.english.paths and not recipe.instruct.in_use and recipe.code.paths
    assert recipe.mix.weights == {"german": 0.4, "rephrased": 0.05, "code": 0.2}
    assert "english" not in recipe.mix.anneal_weights | recipe.tokenizer.weights
    assert not load_recipe("laptop", ["instruct.sources.gsm8k=null"]).instruct.in_use


def test_a_runtime_that_an_export_needs_is_missed_before_any_work(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    request = Request.checked(str(tmp_path / "home"), [], [], None, "demo", ["export.formats=[gguf]"], None)
    with pytest.raises(ElmodError, match=r"llama-results.*export\.formats"):
        request.run(1)
    assert not (tmp_path / "home").exists()
