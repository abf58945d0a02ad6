import subprocess
import sys
from dataclasses import replace

import pytest
import torch

from elmod_assets.evaluate.models import ours
from elmod_assets.model.loss import IGNORED, LOGITS_AT_ONCE
from elmod_assets.model.network import Network
from elmod_assets.model.optimizers import optimizers_for, update
from elmod_assets.model.schedule import Schedule
from elmod_assets.model.shape import Shape
from elmod_assets.recipe.learning import PRESETS, Model
from elmod_assets.tokens.tokenizer import TOKENIZER

SMALL = Shape(2048, 2, 128, 4, 2, 256, 32, base_width=32)
TOKENS = torch.randint(4, 2048, (8, 33), generator=torch.Generator().manual_seed(0))


def initialized(shape, **options):
    network = Network(shape, **options)
    network.load_state_dict(
        {name: network.initial(name, p.shape, 0) for name, p in network.named_parameters()}
    )
    return network


@pytest.mark.parametrize(
    ("preset", "billions"), [("2.7b", 2.70), ("1.4b", 1.40), ("600m", 0.61), ("180m", 0.18)]
)
def test_presets_have_their_sizes_on_the_meta_device(preset, billions):
    shape = Shape(65_024, **Model(preset=preset).model_dump(exclude={"preset"}))
    with torch.device("meta"):
        parameters = sum(parameter.numel() for parameter in Network(shape).parameters())
    assert (parameters, round(parameters / 1e9, 2)) == (shape.parameters, billions)
    assert preset in PRESETS


def _updates(width, base_width, kind):
    """How far a few steps move the last block's output and the logits, per coordinate."""
    network = initialized(Shape(2048, 2, width, width // 32, width // 32, 4 * width, 32, base_width))
    optimizers, seen = optimizers_for(network, kind, 0), []
    network.layers[-1].register_forward_hook(lambda _, __, output: seen.append(output.detach()))
    before = network(TOKENS[:, :-1]).detach()
    for _ in range(3):
        network(TOKENS[:, :-1], TOKENS[:, 1:]).backward()
        update(optimizers, 0.003, on_gpu=False)
    after = network(TOKENS[:, :-1]).detach()
    return torch.stack([(seen[-1] - seen[0]).abs().mean(), (after - before).abs().mean()])


def test_on_a_cpu_muon_multiplies_in_fp32():
    network = initialized(SMALL)
    network(TOKENS[:, :-1], TOKENS[:, 1:]).backward()
    with torch.profiler.profile(record_shapes=True) as profile:
        update(optimizers_for(network, "muon", 0), 0.003, on_gpu=False)
    assert {event.input_dtypes[0] for event in profile.events() if event.name == "aten::addmm"} == {"float"}


@pytest.mark.parametrize("kind", ["adamw", "muon"])
def test_the_coordinate_check_holds_over_three_widths_and_fails_without_mup(kind):
    with_mup, without = (
        torch.stack([_updates(w, base, kind) for w in (64, 128, 512)]) for base in (64, None)
    )
    print(with_mup, without)
    assert (with_mup.amax(0) / with_mup.amin(0) < 1.6).all()
    assert (without[-1] / without[0] > 4).all()


def test_conversations_in_one_sequence_get_the_logits_that_each_has_alone():
    first, second = (
        torch.cat([torch.zeros(1, 1, dtype=torch.long), TOKENS[n, None, :12]], 1) for n in (0, 1)
    )
    packed, network = torch.cat([first, second], 1), initialized(SMALL, separator_id=0)
    torch.testing.assert_close(network(packed), torch.cat([network(first), network(second)], 1))
    assert not torch.allclose(initialized(SMALL)(packed), network(packed), atol=1e-3)


def test_the_starcoder2_form_gives_the_networks_logits(built_sample):
    network = initialized(SMALL)
    network.load_state_dict({name: 5 * weight for name, weight in network.state_dict().items()})
    model = ours(network.state_dict(), SMALL, built_sample.need(TOKENIZER).file("tokenizer")).model
    torch.testing.assert_close(model(TOKENS[:, :-1]).logits, network(TOKENS[:, :-1]), atol=2e-4, rtol=1e-4)


def test_chunking_the_loss_and_recomputing_activations_change_no_gradient(monkeypatch):
    targets = TOKENS[:, 1:].masked_fill(TOKENS[:, 1:] % 7 == 0, IGNORED)
    plain, frugal = initialized(SMALL), initialized(SMALL, checkpoint_activations=True)
    expected = torch.nn.functional.cross_entropy(
        plain(TOKENS[:, :-1]).flatten(0, 1), targets.flatten(), reduction="sum"
    )
    monkeypatch.setitem(LOGITS_AT_ONCE, "cpu", 50 * 2048)
    loss = frugal(TOKENS[:, :-1], targets)
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(own, [*n.parameters()]) for own, n in ((loss, frugal), (expected, plain))),
        atol=1e-4,
        rtol=1e-4,
    )


def test_the_four_schedules_at_their_boundaries():
    power = Schedule(
        "power", 0.02, 4, -0.5, 10, warmup_tokens=10**6, total_tokens=4 * 10**8, anneal_from=10**8
    )
    cosine = replace(power, kind="cosine", total_tokens=199 * 10**6)
    assert [power(n) for n in (0, 500_000, 10**6, 4 * 10**6, 10**8, 25 * 10**7, 4 * 10**8)] == pytest.approx(
        [0, 0.01, 0.02, 0.02, 0.004, 0.002, 0]
    )
    assert replace(power, anneal_from=None)(4 * 10**8) == pytest.approx(0.002)
    assert [cosine(n) for n in (10**6, 10**8, 199 * 10**6)] == pytest.approx([0.02, 0.011, 0])
    assert replace(cosine, anneal_from=None)(199 * 10**6) == pytest.approx(0.002)


def test_the_trainer_imports_nothing_of_the_pipeline():
    code = (
        "import sys, elmod_assets.model.train; print(*{'dagster', 'polars', 'pydantic', "
        "'transformers'} & set(sys.modules))"
    )
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
        == "\n"
    )


def test_in_bf16_the_loss_and_its_gradient_stay_close():
    network = initialized(SMALL)
    exact = network(TOKENS[:2, :-1], TOKENS[:2, 1:])
    with torch.autocast("cpu", torch.bfloat16):
        halved = network(TOKENS[:2, :-1], TOKENS[:2, 1:])
    gradients = [
        torch.cat([g.flatten() for g in torch.autograd.grad(own, [*network.parameters()])])
        for own in (exact, halved)
    ]
    assert halved.item() == pytest.approx(exact.item(), rel=1e-3)
    assert torch.cosine_similarity(*gradients, dim=0) > 0.999
