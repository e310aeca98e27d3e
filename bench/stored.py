"""Tandem, llama.cpp and ik_llama.cpp on the very same GGUF files, and int4 against Q4_K_M."""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

import models
import quality
from peer import ATTENTION, Peer, climb
from product import Tandem
from serving import BUILD, PROMPT_TOKENS, launch, random_prompt, warm_server
from table import Side, header, ratios, row, spread, take_turns

DECODED_TOKENS = 32
TEXT_CHUNKS = 6
PARTS = ["speed", "divergence", "int4", "start"]
IK_SETTINGS = [[["-rtr", "1"], ["-rtr", "0"]], [["-fa", "1"], ["-fa", "0"]]]


def tuned(peer: Peer, settings: list[list[list[str]]], form: str, sizes: tuple[int, int]) -> Side:
    def rate(flags: list[str]) -> float:
        return peer.rate(form, flags, *sizes)

    best = climb(rate, *settings)
    return lambda _: rate(best)


def compare_speed(name: str, form: str, llama: Peer, ik: Peer, rounds: int) -> None:
    tandem = Tandem(llama.gguf(form), llama.threads)
    with warm_server(tandem.command("serve", "stored")) as server:
        works: dict[str, tuple[Side, tuple[int, int]]] = {
            "prefill": (
                lambda seed: server.prefill_rate(random_prompt(seed, PROMPT_TOKENS)),
                (PROMPT_TOKENS, 0),
            ),
            "decode": (
                lambda seed: server.decode_rate(random_prompt(seed, 1), DECODED_TOKENS),
                (0, DECODED_TOKENS),
            ),
        }
        for title, (ours, sizes) in works.items():
            sides = [tuned(llama, [ATTENTION], form, sizes), ours]
            first, own, second = take_turns(rounds, [*sides, tuned(ik, IK_SETTINGS, form, sizes)])
            against = [
                f"{median(each):.1f}: {spread(ratios(own, each))}" for each in (first, second)
            ]
            row(f"{name}, {form}, {title}", f"{median(own):.1f}", *against)
    share = tandem.bench("stored")["weight_bytes"] / llama.gguf(form).stat().st_size
    row(f"{name}, {form}, weights in memory", f"{share:.3f}× the file", "", "")


def reference_logprobs(llama: Peer) -> Path:
    base = llama.work / f"f32-{TEXT_CHUNKS}.logprobs"
    if not base.exists():
        text = llama.work / "text.txt"
        text.write_text(quality.reference_text())
        llama.write_f32_logprobs(text, TEXT_CHUNKS, base.with_suffix(".partial"))
        base.with_suffix(".partial").rename(base)
    return base


def compare_divergence(llama: Peer, form: str, ours: dict[str, tuple[Path, str]]) -> None:
    base = reference_logprobs(llama)
    theirs = min(llama.divergence(form, flags, base) for flags in ATTENTION)
    for title, source in ours.items():
        found = quality.divergence([BUILD / "bench/dump_logits", *source], base)
        row(f"{title}, KL divergence", f"{found:.5f}", f"{theirs:.5f}: {found / theirs:.2f}×", "")


def compare_int4(name: str, llama: Peer) -> None:
    with tempfile.TemporaryDirectory(dir=llama.work) as folder:
        out = Path(folder) / "calibrated"
        subprocess.run([BUILD / "tandem", "quantize", llama.checkpoint, "--out", out], check=True)
        ours = {f"{name}, int4": (llama.checkpoint, "int4"), f"{name}, calibrated": (out, "stored")}
        compare_divergence(llama, "Q4_K_M", ours)
        size = sum(path.stat().st_size for path in out.glob("*.safetensors"))
    row(f"{name}, MB", f"{size / 1e6:.1f}", f"{llama.gguf('Q4_K_M').stat().st_size / 1e6:.1f}", "")


def compare_start(name: str, form: str, llama: Peer, rounds: int) -> None:
    """llama.cpp only loads the file and decodes a token, without a server."""

    def ours(_: int) -> float:
        start = time.perf_counter()
        with launch(Tandem(llama.gguf(form), llama.threads).command("serve", "stored")) as server:
            server.wait_until_healthy()
            server.complete(random_prompt(0, 1), 1)
            return time.perf_counter() - start

    def theirs(_: int) -> float:
        start = time.perf_counter()
        llama.rate(form, ["--no-warmup"], 0, 1)
        return time.perf_counter() - start

    # The first round fills the page cache, and Tandem's cache of packed weights.
    seconds = [spread(each[1:], " s") for each in take_turns(rounds + 1, [ours, theirs])]
    row(f"{name}, {form}, second start", *seconds, "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path, required=True, help="llama.cpp's programs")
    parser.add_argument("--ik", type=Path, help="ik_llama.cpp's, which the part `speed` needs")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--models", nargs="+", default=["1.7B", "Granite"])
    parser.add_argument("--formats", nargs="+", default=["Q4_K_M", "Q8_0", "IQ4_XS"])
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if "speed" in arguments.parts and not arguments.ik:
        parser.error("the part `speed` needs --ik")
    header("", "Tandem", "llama.cpp", "ik_llama.cpp")
    for name in arguments.models:
        work = arguments.work / name
        work.mkdir(parents=True, exist_ok=True)
        shared = models.download(name), work, arguments.threads, 1
        llama = Peer(arguments.peer, *shared)
        if "int4" in arguments.parts:
            compare_int4(name, llama)
        for form in arguments.formats:
            if "speed" in arguments.parts:
                ik = Peer(arguments.ik, *shared, can_skip_warm_up=False)
                compare_speed(name, form, llama, ik, arguments.rounds)
            if "divergence" in arguments.parts:
                compare_divergence(llama, form, {f"{name}, {form}": (llama.gguf(form), "stored")})
            if "start" in arguments.parts:
                compare_start(name, form, llama, arguments.rounds)


if __name__ == "__main__":
    main()
