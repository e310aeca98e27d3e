"""OpenVINO GenAI, and the search for its best settings. It runs in an environment of its own."""

import json
import os
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from peer import output_of
from serving import (
    OUTPUT_TOKENS,
    PROMPT_TOKENS,
    STREAM_OUTPUT_TOKENS,
    STREAM_PROMPT_TOKENS,
    STREAMS,
    random_prompt,
    random_prompts,
)

Settings = dict[str, Any]

HERE = Path(__file__).resolve().parent
PRECISIONS = ["int8", "int4"]
WHOLE_ROW = 2**64 - 1
# Without VNNI it leaves activations in f32, and gives the same logits whatever the group.
ROUNDS_ACTIVATIONS = "vnni" in Path("/proc/cpuinfo").read_text()
# The search starts from the first of each.
CHOICES: dict[str, list[Any]] = {
    "weights": ["sym", "asym"],
    "pipeline": ["paged", "stateful"],
    # Of dynamic quantization, which 0 turns off.
    "activation_group": [32, 128, WHOLE_ROW, 0] if ROUNDS_ACTIVATIONS else [32],
    "cache": ["u8", "f16"],
}


@dataclass
class Worker:
    process: subprocess.Popen[str]

    def generate(self, prompts: list[list[int]], output_tokens: int) -> dict[str, float]:
        assert self.process.stdin and self.process.stdout
        request = {"prompts": prompts, "output_tokens": output_tokens}
        print(json.dumps(request), file=self.process.stdin, flush=True)
        if not (line := self.process.stdout.readline()):
            raise RuntimeError(f"{self.process.args!r} gave {self.process.wait()}")
        return dict(json.loads(line))

    def prefill_rate(self, prompt: list[int]) -> float:
        return len(prompt) / self.generate([prompt], 1)["seconds"]

    def decode_rate(self, prompt: list[int], steps: int) -> float:
        timing = self.generate([prompt], steps + 1)
        return steps / (timing["seconds"] - timing["first_token"])

    def stream_rate(self, seed: int, shorter_by: int = 1) -> float:
        prompts = random_prompts(seed, STREAMS, STREAM_PROMPT_TOKENS // shorter_by)
        output_tokens = STREAM_OUTPUT_TOKENS // shorter_by
        return STREAMS * output_tokens / self.generate(prompts, output_tokens)["seconds"]


@dataclass
class OpenVino:
    python: Path
    checkpoint: Path
    work: Path
    threads: int
    repeats: int

    def folder(self, precision: str, settings: Settings) -> Path:
        """The first call converts to every form, since exporting is the slow part."""
        parent = self.work / "openvino"
        forms = [f"{bits}_{weights}" for bits in PRECISIONS for weights in CHOICES["weights"]]
        if missing := [form for form in forms if not (parent / form).exists()]:
            script = HERE / "openvino_convert.py"
            output_of([self.python, script, self.checkpoint, parent, *missing])
            os.sync()  # so that no write-back runs beside a measurement
        return parent / f"{precision}_{settings['weights']}"

    def command(self, job: str, precision: str, settings: Settings) -> list[str | Path]:
        arguments = [str(self.folder(precision, settings)), str(self.threads), json.dumps(settings)]
        return [self.python, HERE / "openvino_worker.py", job, *arguments]

    @contextmanager
    def warm_worker(self, precision: str, settings: Settings) -> Iterator[Worker]:
        command, pipe = self.command("generate", precision, settings), subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:
            try:
                worker = Worker(process)
                worker.generate([random_prompt(0, STREAM_PROMPT_TOKENS)], 4)
                yield worker
            finally:
                process.kill()

    def sample_rates(self, precision: str, settings: Settings) -> dict[str, float]:
        with self.warm_worker(precision, settings) as worker:
            works: dict[str, Callable[[int], float]] = {
                "prefill": lambda seed: worker.prefill_rate(random_prompt(seed, PROMPT_TOKENS)),
                "decode": lambda seed: worker.decode_rate(
                    random_prompt(seed, 1), OUTPUT_TOKENS // 4
                ),
                "streams": lambda seed: worker.stream_rate(seed, shorter_by=4),
            }
            seeds = range(1, self.repeats + 1)
            return {work: median(map(rate, seeds)) for work, rate in works.items()}

    def best_settings(self, precision: str) -> dict[str, Settings]:
        """By kind of work. Settings change one at a time, so that one load serves all kinds."""
        start = {name: choices[0] for name, choices in CHOICES.items()}
        usual = self.sample_rates(precision, start)
        best: dict[str, Settings] = {work: {} for work in usual}
        for name, (first, *others) in CHOICES.items():
            rates = {first: usual}
            rates |= {one: self.sample_rates(precision, start | {name: one}) for one in others}
            for work in best:
                _, best[work][name] = max((found[work], one) for one, found in rates.items())
        return best
