"""Tandem against the faster of llama.cpp and ik_llama.cpp for each row, at its best settings."""

import argparse
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

import models
from peer import Peer, output_of
from product import Tandem
from results import LLAMA_CPP
from rivals import IK, Rival, Rivals
from serving import BUILD, PROMPT_TOKENS, Server, random_prompt, warm_server
from table import Side, header, ratios, row, spread, take_turns
from tuning import Tuning

DECODED_TOKENS = 32
STREAM_SLOT_TOKENS = 128
CACHE_TYPES = ["f16", "int8"]
# Elsewhere the peak of `tandem bench` is already that of exact sums.
BITS_WITHOUT_VNNI = {"avx2": "256", "avx512-plain": "512"}


def read_and_decode(server: Server, seed: int, tokens: int) -> tuple[float, float]:
    """The rates of a long prompt, and of the decoding after it."""
    timing = server.complete(random_prompt(seed, tokens), DECODED_TOKENS + 1)
    if timing.cached_tokens:
        raise RuntimeError(f"{server.process.args!r} had {timing.cached_tokens} tokens cached")
    return tokens / timing.first_event, DECODED_TOKENS / (timing.last_event - timing.first_event)


@dataclass
class Contest:
    """One model's rows. A peer's server is started for each run, since used slots slow it."""

    model: str
    tandem: Tandem
    rivals: Rivals
    forms: dict[str, list[str]]  # the peers', by Tandem's precision
    rounds: int
    long_tokens: int

    def report(self, title: str, ours: list[float], theirs: list[float], against: object) -> None:
        rates = [f"{median(each):.1f}" for each in (ours, theirs)]
        row(f"{self.model}, {title}", *rates, spread(ratios(ours, theirs)), str(against))

    def race(self, title: str, ours: Side, theirs: Side, rival: Rival) -> None:
        our_rates, their_rates = take_turns(self.rounds, [ours, theirs])
        self.report(title, our_rates, their_rates, rival)

    def prefill(self, precision: str) -> None:
        def rate(rival: Rival) -> float:
            return rival.peer.rate(rival.form, rival.flags, PROMPT_TOKENS, 0)

        # More bits may be faster here, and are of better quality.
        forms = list(dict.fromkeys(self.forms[precision] + self.forms["int8"]))
        rival = self.rivals.fastest("prefill", forms, lambda each: [rate(each)])
        with warm_server(self.tandem.command("serve", precision)) as server:
            self.race(
                f"prefill of {PROMPT_TOKENS}, {precision}",
                lambda seed: server.prefill_rate(random_prompt(seed, PROMPT_TOKENS)),
                lambda _: rate(rival),
                rival,
            )

    def decode(self, precision: str) -> None:
        def rate(rival: Rival) -> float:
            return rival.peer.rate(rival.form, rival.flags, 0, DECODED_TOKENS)

        rival = self.rivals.fastest("decode", self.forms[precision], lambda each: [rate(each)])
        with warm_server(self.tandem.command("serve", precision)) as server:
            self.race(
                f"decode, {precision}",
                lambda seed: server.decode_rate(random_prompt(seed, 1), DECODED_TOKENS),
                lambda _: rate(rival),
                rival,
            )

    def streams(self, count: int) -> None:
        def rate(rival: Rival, streams: int, seed: int) -> float:
            command = rival.peer.server_command(
                rival.flags, streams, STREAM_SLOT_TOKENS, rival.form
            )
            with warm_server(command) as server:
                return server.stream_rate(seed, [None] * streams)

        rival = self.rivals.fastest(
            "streams", self.forms["int8"], lambda each: [rate(each, count, 0)], size=count
        )
        with warm_server(self.tandem.command("serve", "int8")) as server:
            self.race(
                f"{count} streams over HTTP, int8",
                lambda seed: server.stream_rate(seed, [None] * count),
                partial(rate, rival, count),
                rival,
            )

    def long(self) -> None:
        """Reading the prompt takes long, so each run gives a rate for both prefill and decode."""
        tokens = self.long_tokens

        def theirs(rival: Rival, seed: int = 0) -> tuple[float, float]:
            command = rival.peer.server_command(rival.flags, 1, tokens + 192, rival.form)
            with warm_server(command) as server:
                return read_and_decode(server, seed, tokens)

        search = partial(self.rivals.fastest, "long", self.forms["int8"], theirs, size=tokens)
        best = [search(which=0), search(which=1)]
        sides: dict[str, Callable[[int], tuple[float, float]]] = {}
        with ExitStack() as stack:
            for cache in CACHE_TYPES:
                command = self.tandem.command("serve", "int8", "--kv-cache-type", cache)
                server = stack.enter_context(warm_server(command))
                sides[cache] = partial(read_and_decode, server, tokens=tokens)
            sides |= {str(rival): partial(theirs, rival) for rival in best}
            runs = dict(zip(sides, take_turns(self.rounds, list(sides.values())), strict=True))
        for which, title in enumerate([f"prefill of {tokens:,}", f"decode at {tokens:,}"]):
            rates = {side: [run[which] for run in found] for side, found in runs.items()}
            rival = str(best[which])
            for cache in CACHE_TYPES:
                self.report(f"{title}, {cache} cache", rates[cache], rates[rival], rival)
            self.report(f"{title}, int8 cache", rates["int8"], rates["f16"], "Tandem's f16 cache")

    def limits(self, precision: str) -> None:
        prompt = PROMPT_TOKENS if precision == "int8" else 1
        runs = [self.tandem.bench(precision, prompt, DECODED_TOKENS) for _ in range(self.rounds)]

        def billions(key: str) -> list[float]:
            return [run[f"{key}_per_second"] / 1e9 for run in runs]

        used, most = billions("decode_bytes"), billions("memory_bytes")
        self.report(f"decode, {precision}, GB/s", used, most, "the speed of reading memory")
        if precision == "int8":
            used, most = billions("prefill_operations"), billions("peak_operations")
            if bits := BITS_WITHOUT_VNNI.get(runs[0]["isa"]):
                probe: list[str | Path] = [
                    BUILD / "bench/exact_peak",
                    bits,
                    str(self.tandem.threads),
                ]
                most = [float(output_of(probe)) / 1e9 for _ in runs]
            self.report("prefill, int8, G op/s", used, most, "the peak for exact int8 sums")


ROWS: dict[str, Callable[[Contest], None]] = {
    "prefill-8": lambda contest: contest.prefill("int8"),
    "prefill-4": lambda contest: contest.prefill("int4"),
    "decode-8": lambda contest: contest.decode("int8"),
    "decode-4": lambda contest: contest.decode("int4"),
    "limits-8": lambda contest: contest.limits("int8"),
    "limits-4": lambda contest: contest.limits("int4"),
    "streams-16": lambda contest: contest.streams(16),
    "streams-64": lambda contest: contest.streams(64),
    "long": Contest.long,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path, required=True, help="llama.cpp's programs")
    parser.add_argument("--ik", type=Path, help="ik_llama.cpp's")
    parser.add_argument("--work", type=Path, required=True, help="keeps files and trials")
    names = list(models.PUBLISHED_MODELS)
    parser.add_argument("--models", nargs="+", choices=names, default=["135M", "1.7B", "Granite"])
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--long-tokens", type=int, default=8000)
    parser.add_argument("--eight-bit", nargs="+", default=["Q8_0"], help="formats against int8")
    parser.add_argument("--four-bit", nargs="+", default=["Q4_K_M"], help="formats against int4")
    parser.add_argument("--search-again", action="store_true", help="forget the kept trials")
    parser.add_argument("--convert-only", action="store_true", help="write the peers' files")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if arguments.ik and not (arguments.ik / "llama-bench").exists():
        parser.error(f"--ik names the folder with its llama-bench, and {arguments.ik} has none")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    forms = {"int8": arguments.eight_bit, "int4": arguments.four_bit}
    if not arguments.convert_only:
        header("Tokens/s", "Tandem", "The other", "Ratio", "Against")
    for name in arguments.models:
        work = arguments.work / name
        work.mkdir(parents=True, exist_ok=True)
        shared = models.download(name), work, arguments.threads, 1
        llama = Peer(arguments.peer, *shared)
        needs_four = {"prefill-4", "decode-4"} & set(arguments.rows)
        for form in forms["int8"] + (forms["int4"] if needs_four else []):
            llama.gguf(form)  # by llama.cpp, whose files both peers read
        if arguments.convert_only:
            continue
        # The likelier winner goes first, which spares the other's search.
        peers = {IK: Peer(arguments.ik, *shared, can_skip_warm_up=False)} if arguments.ik else {}
        tuning = Tuning(llama, "trials")
        if arguments.search_again:
            tuning.found.clear()
        rivals = Rivals(peers | {LLAMA_CPP: llama}, tuning)
        tandem = Tandem(llama.checkpoint, arguments.threads)
        contest = Contest(name, tandem, rivals, forms, arguments.rounds, arguments.long_tokens)
        for title in arguments.rows:
            ROWS[title](contest)


if __name__ == "__main__":
    main()
