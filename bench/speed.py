"""The rows that time short prompts, one stream and many streams, against both peers."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from statistics import median

from openvino_peer import PRECISIONS, OpenVino, Worker
from peer import Peer
from product import Tandem
from results import LLAMA_CPP, OPENVINO, Contender, Results, report_rates
from serving import (
    OUTPUT_TOKENS,
    PROMPT_TOKENS,
    STREAMS,
    Server,
    random_prompt,
    random_prompts,
    warm_server,
)
from table import Side, take_turns
from tuning import Tuning

FORMATS = {"int8": "Q8_0", "int4": "Q4_0", "bf16": "BF16"}

Rival = tuple[Contender, Side]


@dataclass
class Match:
    """Everyone who runs one model."""

    tandem: Tandem
    peer: Peer
    openvino: OpenVino | None
    tuning: Tuning
    results: Results
    pairs: int

    def __post_init__(self) -> None:
        if self.openvino:
            for precision in PRECISIONS:
                search = partial(self.openvino.best_settings, precision)
                self.tuning.searches[f"openvino-{precision}"] = search

    def race(self, row: str, title: str, ours: Side, rivals: list[Rival]) -> None:
        """Tandem runs between two rivals, so that one run of it makes a pair with each."""
        first, *others = (side for _, side in rivals)
        before, our_rates, *after = take_turns(self.pairs, [first, ours, *others])
        for (contender, _), rates in zip(rivals, [before, *after], strict=True):
            report_rates(self.results, row, title, contender, our_rates, rates)

    def llama_bench(self, form: str, flags: list[str], prompt: int, output: int) -> Rival:
        return Contender(LLAMA_CPP, form, flags), lambda _: self.peer.rate(
            form, flags, prompt, output
        )

    def with_openvino(
        self, stack: ExitStack, precision: str, work: str, rate: Callable[[Worker, int], float]
    ) -> list[Rival]:
        if not self.openvino or precision not in PRECISIONS:
            return []
        settings = self.tuning[f"openvino-{precision}"][work]
        worker = stack.enter_context(self.openvino.warm_worker(precision, settings))
        return [(Contender(OPENVINO, precision, settings), partial(rate, worker))]

    def prefill_rate(self, side: Server | Worker, seed: int) -> float:
        prompts = random_prompts(seed, self.peer.repeats, PROMPT_TOKENS)
        return median(side.prefill_rate(prompt) for prompt in prompts)

    def race_prefill(self, row: str, title: str, precision: str, rivals: list[Rival]) -> None:
        with warm_server(self.tandem.command("serve", precision)) as server:
            self.race(row, title, partial(self.prefill_rate, server), rivals)

    def prefill(self, row: str, precision: str) -> None:
        with ExitStack() as stack:
            rivals = [self.llama_bench(FORMATS[precision], self.tuning[row], PROMPT_TOKENS, 0)]
            rivals += self.with_openvino(stack, precision, "prefill", self.prefill_rate)
            self.race_prefill(row, f"prefill {PROMPT_TOKENS}, {precision}", precision, rivals)

    def fastest_prefill(self, row: str) -> None:
        form, flags = self.tuning["fastest_format"], self.tuning["fastest_prefill"]
        title = f"prefill {PROMPT_TOKENS}, int8, any format"
        self.race_prefill(row, title, "int8", [self.llama_bench(form, flags, PROMPT_TOKENS, 0)])

    def decode(self, row: str, precision: str) -> None:
        repeats = self.peer.repeats

        def ours(_: int) -> float:
            report = self.tandem.bench(precision, output=OUTPUT_TOKENS, repeats=repeats)
            return float(report["decode_tokens_per_second"])

        def openvino(worker: Worker, seed: int) -> float:
            prompt = random_prompt(seed, 1)
            return median(worker.decode_rate(prompt, OUTPUT_TOKENS) for _ in range(repeats))

        with ExitStack() as stack:
            rivals = [self.llama_bench(FORMATS[precision], self.tuning[row], 0, OUTPUT_TOKENS)]
            rivals += self.with_openvino(stack, precision, "decode", openvino)
            self.race(row, f"one-stream decode, {precision}", ours, rivals)

    def streams(self, row: str, precision: str) -> None:
        """llama.cpp takes part at int8 alone."""
        with ExitStack() as stack:
            rivals: list[Rival] = []
            if precision == "int8":
                flags = self.tuning["serving"]
                theirs = stack.enter_context(warm_server(self.peer.server_command(flags)))
                rivals.append((Contender(LLAMA_CPP, "Q8_0", flags), theirs.stream_rate))
            rivals += self.with_openvino(stack, precision, "streams", Worker.stream_rate)
            if rivals:
                ours = stack.enter_context(warm_server(self.tandem.command("serve", precision)))
                self.race(row, f"{STREAMS} streams, {precision}", ours.stream_rate, rivals)
