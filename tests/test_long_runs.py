"""What a training run meets in weeks: kills, signals, new crawls, takedowns and second thoughts."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from support import (
    ELMOD,
    NO_LLM,
    all_uses,
    build,
    elmod,
    kill_family,
    make_home,
    prose,
    wait_for,
    write_jsonl,
)

from elmod_assets import direct
from elmod_assets.errors import ElmodError
from elmod_assets.lineage.history import uses_of
from elmod_assets.lineage.trace import losses, trace_step
from elmod_assets.model import readiness
from elmod_assets.model.batches import batch_of
from elmod_assets.model.parallel import World
from elmod_assets.model.plan import METRICS, STATE, Plan, Progress, TrainingError
from elmod_assets.store import build as building
from elmod_assets.store.build import Builder
from elmod_assets.store.stage import Catalog
from elmod_assets.tokens import bpe
from elmod_assets.tokens.kept import begin_run, end_run, milestones
from elmod_assets.tokens.mix import MIX
from elmod_assets.tokens.tokenizer import TOKENIZER
from elmod_assets.training import launch
from elmod_assets.training.outputs import read_metrics
from elmod_assets.training.phases import ANNEALED, BASE

SMALL = {
    "mix": {"min_score": 0, "max_epochs": 3, "anneal_share": 0.3},
    "model": {"width": 64, "mlp_width": 128},
    "training": {"checkpoint_steps": 3, "held_out_steps": 4},
}


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    pages = write_jsonl(folder / "a.jsonl", {str(n): prose(n) for n in range(60)})
    return build(make_home(folder / "home", NO_LLM, SMALL, crawls={"first": [pages]}), MIX.name)


@pytest.fixture
def home(mixed, tmp_path):
    return shutil.copytree(mixed.home.path, tmp_path / "home")


@pytest.fixture(scope="module")
def unbroken(mixed, tmp_path_factory):
    own = shutil.copytree(mixed.home.path, tmp_path_factory.mktemp("unbroken") / "home")
    return build(make_home(own, {"training": {"milestone_steps": 5}}), ANNEALED.name)


def curve(catalog):
    return [row["loss"] for row in losses(catalog)]


def steps_done(folder):
    return len(read_metrics(folder / METRICS)) if (folder / METRICS).exists() else 0


def kill_after_a_checkpoint(home):
    """Returns the run's plan."""

    def killed(command, log):
        with subprocess.Popen(command) as process:
            wait_for(lambda: process.poll() is not None or any(log.parent.glob("step-*")))
            kill_family(process.pid)
        return process.returncode

    with pytest.raises(ElmodError, match="go on from the last checkpoint"):
        direct.build(Builder(make_home(home), trainer=killed), BASE.name)
    return Plan.read(next(home.rglob("plan.json")))


def with_a_crawl(home, texts):
    return make_home(home, crawls={"second": [write_jsonl(home.parent / "b.jsonl", texts)]})


def test_a_killed_run_goes_on_after_a_new_crawl_and_a_new_tokenizer_as_if_nothing_had_happened(
    home, unbroken
):
    kill_after_a_checkpoint(home)
    build(with_a_crawl(home, {f"b{n}": prose(100 + n) for n in range(30)}), MIX.name)
    Builder(make_home(home)).make(TOKENIZER, refresh=True)
    elmod(home, "gc", "--old-models")
    done = elmod(home, "run", "--until", "instruct_checkpoint")
    assert re.search(r"Training on the CPU, from step (\d+)", done.stdout + done.stderr)[1] != "0"
    assert "the next `elmod run` trains a new model" in done.stdout
    assert curve(make_home(home)) == curve(unbroken)
    assert build(make_home(home), MIX.name).need(MIX).facts["crawls"] == ["first", "second"]


def test_a_resumed_run_reads_neither_a_forgotten_page_nor_one_that_has_been_excluded_or_opted_out(tmp_path):
    urls = ("https://example.org/source", "https://example.com/other", "https://example.net/barred")
    unwanted = {url: prose(500 + n) for n, url in enumerate(urls)}
    (robots := tmp_path / "robots.csv").write_text(
        'url,text\nexample.net,"User-agent: GPTBot\nDisallow: /"\n'
    )
    pages = {str(n): prose(n) for n in range(60)} | unwanted
    crawls = {"first": [write_jsonl(tmp_path / "a.jsonl", pages)]}
    all_german = {"mix": {"weights": {"german": 1}, "anneal_weights": {"german": 1}}}
    catalog = build(make_home(home := tmp_path / "home", NO_LLM, SMALL, all_german, crawls=crawls), MIX.name)
    tokenizer, seen = bpe.load(catalog.need(TOKENIZER).file("tokenizer")), []

    def text_of(plan):
        batches = (
            batch_of(plan, step, World(0, 1, torch.device("cpu"), False)) for step in range(plan.steps.count)
        )
        return " ".join(tokenizer.decode(row) for batch in batches for row in batch.tokens.tolist())

    def watched(command, log):
        seen.append(text_of(Plan.read(Path(command[-1]))))
        return launch.run(command, log, echo=seen.append)

    phrases = [{text[at : at + 60] for at in range(0, 600, 30)} for text in unwanted.values()]
    before = text_of(kill_after_a_checkpoint(home))
    elmod(home, "forget", "https://example.org/source", "--yes")
    lists = {"exclude": ["example.com"], "robots": {"files": robots}}
    direct.build(Builder(make_home(home, {"lists": lists}), trainer=watched), BASE.name)
    assert all(any(phrase in before for phrase in own) for own in phrases)
    assert not any(phrase in seen[0] for own in phrases for phrase in own)
    assert len(seen[0]) > 0.9 * len(before)
    assert not seen[1].endswith("from step 0")


def test_a_run_is_given_up_on_request(home):
    kill_after_a_checkpoint(home)
    assert build(with_a_crawl(home, {"b": prose(100)}), MIX.name).need(MIX).facts["crawls"] == ["first"]
    elmod(home, "refresh", MIX.name)
    assert build(make_home(home), MIX.name).need(MIX).facts["crawls"] == ["first", "second"]


def test_annealing_variants_end_one_by_one_and_do_not_hold_the_home_back(home):
    def variant(share):
        return Catalog(own.home, own.home.recipe(settings=[f"mix.anneal_best_share={share}"]))

    own = make_home(home)
    for catalog in (build(variant(share), MIX.name) for share in (0.1, 0.2)):
        begin_run(catalog, catalog.need(MIX))
    assert build(with_a_crawl(home, {"b": prose(100)}), MIX.name).need(MIX).facts["crawls"] == [
        "first",
        "second",
    ]
    end_run(variant(0.1))
    assert [build(variant(share), MIX.name).need(MIX).facts["crawls"] for share in (0.2, 0.3)] == [
        ["first"]
    ] * 2


def test_three_annealing_mixes_share_one_base(unbroken, tmp_path):
    home, started = shutil.copytree(unbroken.home.path, tmp_path / "home"), []

    def counted(command, log):
        started.append(log.parts[-3])
        return launch.run(command, log)

    for mix in ({"anneal_best_share": 0.1}, {"anneal_weights": {"german": 0.8, "code": 0.2}}):
        direct.build(Builder(make_home(home, {"mix": mix}), trainer=counted), ANNEALED.name)
    catalog = make_home(home)
    assert (len(started), catalog.need(BASE).finished) == (2, unbroken.need(BASE).finished)
    uses = all_uses(catalog)
    annealed_on = set(uses.filter(phase="anneal")["doc_id"])
    assert {row["doc_id"] for row in trace_step(catalog, losses(catalog)[-1]["step"])} <= annealed_on
    found = uses_of(catalog, [uses["root_id"][0]])
    assert {len(use["checkpoints"]) for use in found if use["phase"] == "stable"} == {
        len(milestones(catalog)) + 3
    }


@pytest.mark.parametrize("stored", [1, 2, 3])
def test_a_kill_while_the_checkpoint_is_committed_loses_nothing(home, unbroken, monkeypatch, stored):
    publish, calls = building.publish, []

    def failing(*arguments):
        publish(*arguments)
        calls.append(arguments)
        if len(calls) == stored:
            raise KeyboardInterrupt

    monkeypatch.setattr(building, "publish", failing)
    with pytest.raises(KeyboardInterrupt):
        build(make_home(home), BASE.name)
    again = curve(build(make_home(home), BASE.name))
    assert again == curve(unbroken)[: unbroken.need(BASE).facts["last_step"]]


def test_a_sigterm_saves_and_stops_two_ranks_that_listen_on_loopback_alone(home):
    make_home(home, {"training": {"processes": 2, "checkpoint_steps": 1000, "micro_sequences": 1}})
    command = [ELMOD, "run", "--until", BASE.name, "--home", str(home)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        wait_for(lambda: any(steps_done(plan.parent) for plan in home.rglob("plan.json")), 180)
        sockets = [s for child in psutil.Process(process.pid).children(True) for s in child.net_connections()]
        process.terminate()
        said = process.communicate()[0]
    (checkpoint,) = home.rglob("step-*")
    assert Progress.read(checkpoint).steps == steps_done(checkpoint.parent)
    assert f"saved at step {steps_done(checkpoint.parent)} of" in said
    assert {s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


def test_each_source_has_its_held_out_loss_at_intervals(unbroken):
    measured = {row["step"]: row["held_out"] for row in losses(unbroken) if "held_out" in row}
    assert {4, 5, 8, losses(unbroken)[-1]["step"]} <= measured.keys()
    assert measured[4].keys() == {"german", "english", "code"}
    assert measured[max(measured)]["german"] < measured[4]["german"] - 0.5


def test_a_milestone_is_evaluated_exported_and_annealed_from_after_a_crawl_has_arrived(unbroken, tmp_path):
    home = shutil.copytree(unbroken.home.path, tmp_path / "home")
    build(with_a_crawl(home, {"b": prose(100)}), MIX.name)
    listed = json.loads(elmod(home, "milestones", "--json").stdout)
    assert [row["tokens"] for row in listed[:2]] == [5 * 8 * 128, 10 * 8 * 128]
    bits = [
        next(r["value"] for r in json.loads(done.stdout) if r["task"] == "held_out_german")
        for done in (elmod(home, "evaluate", "--checkpoint", name, "--json") for name in (5, "annealed"))
    ]
    assert bits[0] > bits[1]
    elmod(home, "export", "model", "--checkpoint", listed[0]["name"], "--to", tmp_path / "out")
    assert "5,120 tokens of the stable phase" in (tmp_path / "out" / "README.md").read_text()
    assert "has no milestone 7" in elmod(home, "chat", "--checkpoint", 7, status=1).stderr

    branch = build(make_home(home, {"training": {"anneal_from": 10, "optimizer": "adamw"}}), ANNEALED.name)
    rates = [row["lr"] for row in losses(branch)]
    assert (len(milestones(branch)), curve(branch)[:10]) == (len(listed), curve(unbroken)[:10])
    assert np.allclose(np.diff(rates[10:], 2), 0) and rates[10] <= rates[9] and rates[-1] < rates[9] / 2
    assert Progress.read(branch.need(ANNEALED).file(STATE)).optimizer == "muon"
    assert branch.need(MIX).facts["crawls"] == ["first"]


def test_a_machine_whose_gpu_torch_cannot_use_does_not_train_on_the_cpu_unasked(home, monkeypatch):
    plan = kill_after_a_checkpoint(home)
    monkeypatch.setattr(readiness, "_DRIVER", home)
    monkeypatch.setattr(torch.version, "cuda", None)
    assert readiness.choose_device(plan).type == "cpu"
    with pytest.raises(TrainingError, match=r"has a GPU, but torch .* is built without CUDA"):
        readiness.choose_device(Plan(**vars(plan) | {"device": "auto"}))


def test_compiling_without_a_compiler_is_refused_before_the_first_step(home, monkeypatch):
    monkeypatch.setenv("CXX", "/no/such/compiler")
    with pytest.raises(ElmodError, match=r"torch.compile fails here: .* turn training.compile off"):
        build(make_home(home, {"training": {"compile": True}}), BASE.name)
