"""All that a training process is told. It travels as one JSON file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from elmod_assets.model.schedule import Schedule
from elmod_assets.model.shape import Shape
from elmod_assets.model.stream import Steps, Stream

# In the plan's folder:
METRICS = "metrics.jsonl"
FAILURE = "failure.txt"
STATE = "state"
STOP = "stop"  # asks the trainer to save and end, as a SIGTERM does
# In a checkpoint:
PROGRESS = "progress.json"
WEIGHTS = "model.safetensors"

ADAMW = "adamw"
MUON = "muon"


class TrainingError(Exception):
    """A failure that the user can fix. Its message reaches the launcher through a file."""


@dataclass(frozen=True)
class Progress:
    """How far a checkpoint was trained, and with which optimizer."""

    steps: int
    tokens: int
    optimizer: str = ADAMW

    @classmethod
    def read(cls, checkpoint: Path) -> Self:
        return cls(**json.loads((checkpoint / PROGRESS).read_bytes()))


def checkpoints_in(folder: Path) -> list[Path]:
    """Returns a run's checkpoints, the oldest first."""
    return sorted(folder.glob("step-*"))


@dataclass(frozen=True)
class Plan:
    folder: str
    shape: Shape
    schedule: Schedule
    stream: Stream
    steps: Steps
    pad_id: int
    seed: int
    weight_decay: float
    clip_norm: float
    start_from: str | None = None  # a checkpoint of an earlier phase
    first_weights: str | None = None  # to fine-tune, with a fresh optimizer
    targets: Stream | None = None  # the same tokens, with padding for those that are not to be learnt
    skipped: str | None = None  # a NumPy file of positions: the start and end of each range read as padding
    separator_id: int | None = None  # no token attends to those before the last separator
    optimizer: str = ADAMW
    fp8: bool = False
    held_out: dict[str, tuple[int, int]] = field(default_factory=dict)  # source: first position and tokens
    held_out_steps: int = 1000
    milestone_steps: int | None = None
    steps_before: int = 0
    tokens_before: int = 0
    micro_sequences: int = 4
    checkpoint_steps: int = 1000
    keep_checkpoints: int = 2
    device: str = "auto"
    processes: int | None = None
    shard_over: int | None = None
    compile: bool | None = None
    checkpoint_activations: bool = False
    peak_tflops: float = 989
    tensorboard: str | None = None  # a folder

    @property
    def tokens_per_step(self) -> int:
        return self.steps.sequences * self.shape.context

    @property
    def last_step(self) -> int:
        return self.steps_before + self.steps.count

    def is_milestone(self, step: int) -> bool:
        return self.milestone_steps is not None and step % self.milestone_steps == 0

    def compiles_on(self, device_type: str) -> bool:
        return device_type == "cuda" if self.compile is None else self.compile

    def write(self) -> Path:
        path = Path(self.folder, "plan.json")
        path.write_text(json.dumps(asdict(self)), encoding="utf-8")
        return path

    @classmethod
    def read(cls, path: Path) -> Self:
        fields = json.loads(path.read_bytes())
        parts = {"shape": Shape, "schedule": Schedule, "stream": Stream, "targets": Stream, "steps": Steps}
        for name, kind in parts.items():
            if fields[name]:
                fields[name] = kind(**fields[name])
        return cls(**fields)
