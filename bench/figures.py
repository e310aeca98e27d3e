"""The rows that are no races: the machine's limits, start-up, divergence and memory."""

import time
from pathlib import Path

import memory
import quality
from results import LLAMA_CPP, OPENVINO
from serving import BUILD, OUTPUT_TOKENS, PROMPT_TOKENS, launch, random_prompt
from speed import FORMATS, Match
from table import row, spread

LIMIT_RUNS = 3
STEP_ROWS = 8
# A title, then the two keys of `tandem bench --json` that it divides, a factor and a unit.
LIMITS = [
    ("decode, of memory's speed", "decode_bytes", "memory_bytes", 100, "%"),
    ("prefill, of the peak", "prefill_operations", "peak_operations", 100, "%"),
    (
        f"a step of {STEP_ROWS} rows, against one",
        "decode_tokens",
        "batched_decode_tokens",
        STEP_ROWS,
        "×",
    ),
]


def limits(match: Match, name: str) -> None:
    sizes = PROMPT_TOKENS, OUTPUT_TOKENS // 2, STEP_ROWS, match.peer.repeats
    runs = [match.tandem.bench("int8", *sizes) for _ in range(min(LIMIT_RUNS, match.pairs))]
    match.results.save(name, "runs", values=runs)
    for title, top, bottom, factor, unit in LIMITS:
        top, bottom = f"{top}_per_second", f"{bottom}_per_second"
        values = [factor * run[top] / run[bottom] for run in runs]
        row(f"{title}, int8", "", "", spread(values, unit, digits=0 if unit == "%" else 2))
        match.results.save(name, title, values=values, unit=unit)


def read_into_page_cache(folder: Path) -> None:
    for path in filter(Path.is_file, folder.iterdir()):
        with path.open("rb") as file:
            while file.read(1 << 24):
                pass


def start_up(match: Match, name: str) -> None:
    def seconds() -> float:
        start = time.perf_counter()
        with launch(match.tandem.command("serve", "int8")) as server:
            server.wait_until_healthy()
            server.complete(random_prompt(0, 1), 1)
            return time.perf_counter() - start

    read_into_page_cache(match.tandem.checkpoint)
    values = [seconds() for _ in range(match.pairs)]
    row("from launch to the first reply, int8", spread(values, " s"), "", "")
    match.results.save(name, "seconds", values=values)


def f32_logprobs(match: Match, text_chunks: int) -> Path:
    base = match.peer.work / "f32.logprobs"
    if not base.exists():
        text = match.peer.work / "text.txt"
        text.write_text(quality.reference_text())
        match.peer.write_f32_logprobs(text, text_chunks, base.with_suffix(".partial"))
        base.with_suffix(".partial").rename(base)
    return base


def divergence(match: Match, name: str, text_chunks: int) -> None:
    def report(title: str, ours: float, theirs: float, digits: int) -> None:
        row(title, f"{ours:.{digits}f}", f"{theirs:.{digits}f}", f"{ours / theirs:.2f}×")
        match.results.save(name, title, ours=ours, theirs=theirs)

    base, peer, openvino = f32_logprobs(match, text_chunks), match.peer, match.openvino
    for precision in ["int8", "int4"]:
        form, title = FORMATS[precision], f"KL divergence from f32, {precision}"
        ours = quality.divergence([BUILD / "bench/dump_logits", peer.checkpoint, precision], base)
        theirs = min(peer.divergence(form, ["-fa", use], base) for use in ["on", "off"])
        report(f"{title}, against {LLAMA_CPP} {form}", ours, theirs, 5)
        if openvino:
            # The settings that it is timed with on a prompt.
            settings = match.tuning[f"openvino-{precision}"]["prefill"]
            theirs = quality.divergence(openvino.command("logits", precision, settings), base)
            report(f"{title}, against {OPENVINO} {precision}", ours, theirs, 5)
    ours = match.tandem.bench("int4")["weight_bytes"] / 1e6
    theirs = peer.gguf("Q4_0").stat().st_size / 1e6
    report(f"MB of weights, int4, against {LLAMA_CPP}'s Q4_0 file", ours, theirs, 1)


def peak_memory(match: Match, name: str) -> None:
    command = match.tandem.command("serve", "int8", "--no-prefix-cache")
    peak = memory.peak_bytes(command, PROMPT_TOKENS) / 1e6
    weights = match.tandem.bench("int8")["weight_bytes"] / 1e6
    cache = memory.cache_bytes(match.tandem.checkpoint) / 1e6
    parts = f"{peak:.0f} = {weights:.0f} + {cache:.0f} + {peak - weights - cache:.0f}"
    row("peak memory in MB: weights + KV in use + the rest", parts, "", "")
    match.results.save(name, "MB", peak=peak, weights=weights, cache=cache)
