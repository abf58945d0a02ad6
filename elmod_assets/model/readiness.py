"""Checks before a run starts, so that it fails at once and with the cause."""

import os
from importlib.util import find_spec
from pathlib import Path

import torch

from elmod_assets.model.plan import MUON, Plan, TrainingError

_DRIVER = Path("/dev/nvidiactl")
# The least compute capability for each.
_BF16 = (8, 0)
_FP8 = (8, 9)
_ON_THE_CPU = "set training.device to cpu"


def choose_device(plan: Plan) -> torch.device:
    """Returns this rank's device. A GPU that torch cannot use is an error, and no reason to take the CPU."""
    if plan.device == "cpu" or not (_DRIVER.exists() or torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.version.cuda:
        raise TrainingError(
            f"This machine has a GPU, but torch {torch.__version__} is built without CUDA; "
            f"install a CUDA build, or {_ON_THE_CPU}."
        )
    device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    try:
        torch.cuda.set_device(device)
        torch.ones(1, device=device).item()
    except RuntimeError as error:
        raise TrainingError(
            f"Torch's build for CUDA {torch.version.cuda} cannot use GPU {device.index}: "
            f"{str(error).splitlines()[0].rstrip('.')}. See that the job has this GPU and that "
            f"`nvidia-smi` shows that CUDA version or a later one, or {_ON_THE_CPU}."
        ) from None
    return device


def least_memory(plan: Plan, shards: int, sequences: int) -> int:
    """Returns the bytes that one GPU needs for its share of the state and a forward pass's activations."""
    shape = plan.shape
    # Weights, gradients and AdamW's two moments, in fp32. Muon has one moment.
    state = (12 if plan.optimizer == MUON else 16) * shape.parameters // shards
    # Each block keeps its input for the backward pass, and as a rule what its matrices put out too.
    kept = shape.width if plan.checkpoint_activations else 4 * shape.width + shape.mlp_width
    return state + 2 * kept * shape.layers * sequences * shape.context


def too_large(plan: Plan, cause: str) -> TrainingError:
    return TrainingError(
        f"The model does not fit: {cause}. Lower training.micro_sequences ({plan.micro_sequences}), set "
        "training.checkpoint_activations, shard over more GPUs, or take a smaller model.preset."
    )


def _check_gpu(plan: Plan, device: torch.device, shards: int, sequences: int) -> None:
    name = torch.cuda.get_device_name(device)
    if torch.cuda.get_device_capability(device) < (_FP8 if plan.fp8 else _BF16):
        fix = "turn training.fp8 off" if plan.fp8 else _ON_THE_CPU
        raise TrainingError(f"The {name} cannot compute in {'FP8' if plan.fp8 else 'bf16'}; {fix}.")
    needed = least_memory(plan, shards, sequences)
    free, _ = torch.cuda.mem_get_info(device)
    if needed > free:
        raise too_large(
            plan, f"it needs over {needed / 1e9:.0f} GB on each GPU, and the {name} has {free / 1e9:.0f} free"
        )


def _check_compiler(device: torch.device) -> None:
    try:
        torch.compile(lambda x: x.sin() + 1)(torch.ones(8, device=device))
    except RuntimeError as error:
        raise TrainingError(
            f"torch.compile fails here: {str(error).splitlines()[0].rstrip('.')}. Install a C and C++ "
            "compiler and Python's header files, or turn training.compile off."
        ) from None


def check(plan: Plan, device: torch.device, ranks: int, shards: int) -> None:
    """Raises if the plan cannot run on this device and this many ranks."""
    if plan.steps.sequences % ranks:
        raise TrainingError(
            f"batch_sequences is {plan.steps.sequences}; make it a multiple of the {ranks} ranks."
        )
    if ranks % shards:
        raise TrainingError(f"training.shard_over is {shards}, which does not divide the {ranks} ranks.")
    if device.type == "cuda":
        _check_gpu(plan, device, shards, min(plan.micro_sequences, plan.steps.sequences // ranks))
    elif plan.fp8:
        raise TrainingError("FP8 needs a GPU; turn training.fp8 off.")
    if plan.fp8 and not find_spec("torchao"):
        raise TrainingError("FP8 needs torchao; in ELMOD's folder, run `pip install '.[fp8]'`.")
    if plan.compiles_on(device.type):
        _check_compiler(device)
