import shutil
import subprocess
from pathlib import Path

import dagster as dg
import pytest
from support import build, elmod, kill_family, make_home, prose, wait_for, write_jsonl

from elmod_assets import direct
from elmod_assets.errors import ElmodError
from elmod_assets.evaluate.stage import EVALUATION, UNTRAINED, results_of
from elmod_assets.last_build import checkpoint_view
from elmod_assets.lineage.trace import losses, trace_step
from elmod_assets.model.plan import METRICS, STATE
from elmod_assets.recipe.learning import Training
from elmod_assets.store.build import Builder
from elmod_assets.tokens.kept import milestones
from elmod_assets.tokens.mix import MIX
from elmod_assets.training import launch
from elmod_assets.training.outputs import read_metrics
from elmod_assets.training.phases import ANNEALED, BASE


def curve(catalog, stage=BASE):
    return [row["loss"] for row in read_metrics(catalog.need(stage).file("metrics"))]


def test_four_ranks_match_one_process_and_resume_on_two_after_a_kill(sample, tmp_path):
    other = shutil.copytree(sample.home.path, tmp_path / "other")
    alone = curve(build(sample, "base_checkpoint"))
    on_four = []

    def killed(command, log):
        with subprocess.Popen(command) as process:
            wait_for(
                lambda: (
                    process.poll() is not None
                    or (log.with_name(METRICS).exists() and len(read_metrics(log.with_name(METRICS))) >= 7)
                )
            )
            kill_family(process.pid)
        on_four.extend(row["loss"] for row in read_metrics(log.with_name(METRICS)))
        assert len(list(log.parent.glob("step-*"))) <= 3
        return process.returncode

    mesh = {"processes": 4, "shard_over": 2, "micro_sequences": 1, "checkpoint_steps": 3}
    with pytest.raises(ElmodError, match="go on from the last checkpoint"):
        direct.build(Builder(make_home(other, {"training": mesh}), trainer=killed), "base_checkpoint")
    resumed = build(
        make_home(other, {"training": {"processes": 2, "checkpoint_activations": True}}), "base_checkpoint"
    )
    print(
        "largest differences:",
        *(max(abs(a - b) for a, b in zip(alone, own, strict=False)) for own in (on_four, curve(resumed))),
    )
    assert 7 <= len(on_four) < len(alone)
    assert on_four == pytest.approx(alone[: len(on_four)], abs=1e-4)
    assert curve(resumed)[:6] == on_four[:6]
    assert curve(resumed) == pytest.approx(alone, abs=1e-4)


def test_a_loss_that_is_not_finite_stops_the_run_at_a_step_that_can_be_traced(sample):
    catalog = make_home(sample.home.path, {"training": {"max_lr": 1e30, "power_a": 1e30}})
    with pytest.raises(ElmodError, match=r"not finite at step \d+; .*`elmod trace") as raised:
        build(catalog, "base_checkpoint")
    step = int(str(raised.value).split("step ")[1].partition(";")[0])
    assert (catalog.find(BASE), len(losses(catalog))) == (None, step - 1)
    assert trace_step(catalog, step)


def test_a_run_keeps_its_mix_when_a_crawl_arrives_and_can_be_extended_on_the_new_one(sample, tmp_path):
    first = sample.need(MIX).fingerprint
    source = write_jsonl(tmp_path / "a.jsonl", {str(n): prose(n) for n in range(30)})

    def interrupted(command, log):
        build(make_home(sample.home.path, crawls={"new": [source]}), "mixed_token_stream")
        return launch.run(command, log)

    builder = Builder(sample, trainer=interrupted)
    base, annealed, evaluation = (builder.make(stage)[0] for stage in (BASE, ANNEALED, EVALUATION))
    assert {manifest.inputs[MIX.name] for manifest in (base, annealed, evaluation)} == {first}
    rates = [row["lr"] for row in read_metrics(annealed.file("metrics"))]
    assert (annealed.facts["steps_before"], rates) == (base.facts["last_step"], sorted(rates, reverse=True))
    elmod(sample.home.path, "refresh", MIX.name)
    now = build(make_home(sample.home.path), MIX.name)
    assert (now.need(MIX).facts["crawls"], now.find(BASE), now.newest(BASE)) == (["new"], None, base)

    extended = build(
        make_home(sample.home.path, {"training": {"continue_from": base.file(STATE)}}), "base_checkpoint"
    )
    assert losses(extended)[0]["step"] == base.facts["last_step"] + 1
    assert curve(extended)[0] < read_metrics(base.file("metrics"))[0]["loss"] - 0.5


def test_progress_reaches_dagster_through_pipes_and_tensorboard(sample):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    elmod(sample.home.path, "run", "--until", "base_checkpoint")
    instance = dg.DagsterInstance.from_config(str(sample.home.dagster))
    messages = [event.user_message for event in instance.all_logs(instance.get_runs()[0].run_id)]
    assert any(message.startswith("step 1 of") and "tokens/s" in message for message in messages)
    sample.reload()
    board = EventAccumulator(sample.need(BASE).facts["tensorboard"]).Reload()
    assert [event.value for event in board.Scalars("loss")] == pytest.approx(curve(sample))


def test_a_milestones_results_carry_its_name(sample):
    catalog = build(make_home(sample.home.path, {"training": {"milestone_steps": 5}}), BASE.name)
    first = next(iter(milestones(catalog)))
    evaluation, _ = Builder(checkpoint_view(catalog, first)).make(EVALUATION)
    assert {row["checkpoint"] for row in results_of([evaluation])} == {f"milestone {first}", UNTRAINED}


def test_a_launch_prefix_and_torchruns_options_make_a_clusters_command():
    settings = Training(launch_prefix=["srun", "--nodes=16"], torchrun_options=["--nnodes=16"])
    command = launch.command_for(Path("plan.json"), settings)
    assert command[:2] == ["srun", "--nodes=16"]
    assert command[3:] == [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=gpu",
        "--nnodes=16",
        "-m",
        "elmod_assets.model.train",
        "plan.json",
    ]
