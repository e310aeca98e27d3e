"""llama.cpp, and the search for its best settings."""

import json
import os
import re
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from statistics import median

from gguf_conversion import write_f32_gguf
from serving import STREAMS, warm_server

FORMATS = ["Q8_0", "Q4_0", "Q4_K_S", "IQ4_NL", "Q2_K", "BF16", "F16"]
ATTENTION = [["-fa", "on"], ["-fa", "off"]]
WARM_UP_TOKENS = 16


def output_of(command: list[str | Path]) -> str:
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if result.returncode != 0:
        raise RuntimeError(f"{command} gave {result.returncode}:\n{result.stderr[-2000:]}")
    return result.stdout


def climb(rate: Callable[[list[str]], float], *settings: list[list[str]]) -> list[str]:
    """Starts from each setting's first choice, and improves one setting after another."""
    best = [choices[0] for choices in settings]
    best_rate = rate(list(chain(*best)))
    for index, choices in enumerate(settings):
        for choice in choices[1:]:
            trial = [*best[:index], choice, *best[index + 1 :]]
            if (found := rate(list(chain(*trial)))) > best_rate:
                best, best_rate = trial, found
    return list(chain(*best))


@dataclass
class Peer:
    programs: Path
    checkpoint: Path
    work: Path
    threads: int
    repeats: int
    can_skip_warm_up: bool = True  # ik_llama.cpp lacks the flag, and warms up on one token

    def gguf(self, form: str) -> Path:
        path = self.work / f"{form}.gguf"
        if not path.exists():
            partial = path.with_suffix(".partial")
            if form == "F32":
                write_f32_gguf(self.checkpoint, partial)
            else:
                output_of([self.programs / "llama-quantize", self.gguf("F32"), partial, form])
            partial.rename(path)
            os.sync()  # so that no write-back runs beside a measurement
        return path

    def command(self, program: str, form: str, flags: list[str]) -> list[str | Path]:
        return [self.programs / program, "-m", self.gguf(form), "-t", str(self.threads), *flags]

    def rate(self, form: str, flags: list[str], prompt_tokens: int, output_tokens: int) -> float:
        """Tokens a second, after a warm-up. One of the two counts must be zero."""
        prompts = ["-p", str(prompt_tokens)]
        if prompt_tokens and self.repeats == 1 and self.can_skip_warm_up:
            # Its own warm-up would be the whole prompt. A short one touches the weights as well.
            prompts = ["--no-warmup", "-p", f"{WARM_UP_TOKENS},{prompt_tokens}"]
        work = [*prompts, "-n", str(output_tokens), "-r", str(self.repeats), "-o", "json"]
        report = json.loads(output_of(self.command("llama-bench", form, flags + work)))
        return float(median(report[-1]["samples_ts"]))

    def server_command(
        self, flags: list[str], slots: int = STREAMS, slot_tokens: int = 256, form: str = "Q8_0"
    ) -> list[str | Path]:
        cache = ["-np", str(slots), "-c", str(slots * slot_tokens), "--cache-ram", "0"]
        return self.command("llama-server", form, [*cache, "--log-disable", *flags])

    def best_prefill(self, form: str, tokens: int) -> list[str]:
        batches = [["-ub", size] for size in ["512", "256", "128"]]
        return climb(lambda flags: self.rate(form, flags, tokens, 0), ATTENTION, batches)

    def fastest_prefill_format(self, flags: list[str], tokens: int) -> str:
        return max(FORMATS, key=lambda form: self.rate(form, flags, tokens, 0))

    def best_decode(self, form: str, tokens: int) -> list[str]:
        modes = [["-lm", "mmap"], ["-lm", "none"]]
        return climb(lambda flags: self.rate(form, flags, 0, tokens), ATTENTION, modes)

    def best_serving(self) -> list[str]:
        def rate(flags: list[str]) -> float:
            with warm_server(self.server_command(flags)) as server:
                return server.stream_rate(seed=0)

        return climb(rate, ATTENTION, [["--no-kv-unified"], ["--kv-unified"]])

    def write_f32_logprobs(self, text: Path, chunks: int, path: Path) -> None:
        exact = ["-fa", "off", "-ctk", "f32", "-ctv", "f32"]
        work = ["-f", str(text), "-c", "512", "--chunks", str(chunks)]
        flags = [*exact, *work, "--kl-divergence-base", str(path)]
        output_of(self.command("llama-perplexity", "F32", flags))

    def divergence(self, form: str, flags: list[str], base: Path) -> float:
        flags = [*flags, "-c", "512", "--kl-divergence-base", str(base), "--kl-divergence"]
        report = output_of(self.command("llama-perplexity", form, flags))
        return float(re.findall(r"Mean\s+KLD:\s+(\S+)", report)[0])
