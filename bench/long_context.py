"""The rows with a long prompt. Reading one takes minutes, so they share their servers.

Decoding continues the prompt that each server has cached last. The peer runs with flash attention
on and with it off, and the better of the two in a first trial is taken, for each row.
"""

from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from peer import ATTENTION
from results import LLAMA_CPP, Contender
from serving import LONG_PROMPT_TOKENS, OUTPUT_TOKENS, Server, random_prompt, warm_server
from speed import Match


@dataclass
class Reader:
    server: Server
    # By the prompt's seed, so that the winner of the trial need not read the first prompt again.
    prefill_rates: dict[int, float] = field(default_factory=dict)
    cached_seed: int = 1

    def prefill_rate(self, seed: int) -> float:
        if seed not in self.prefill_rates:
            prompt = random_prompt(seed, LONG_PROMPT_TOKENS)
            self.prefill_rates[seed] = self.server.prefill_rate(prompt)
            self.cached_seed = seed
        return self.prefill_rates[seed]

    def decode_rate(self, _: int = 0) -> float:
        prompt = random_prompt(self.cached_seed, LONG_PROMPT_TOKENS)
        return self.server.decode_rate(prompt, OUTPUT_TOKENS)


class LongContext:
    def __init__(self, match: Match, stack: ExitStack) -> None:
        self.match = match
        self.stack = stack
        self.readers: dict[tuple[str | Path, ...], Reader] = {}
        match.tuning.searches["long-prefill"] = lambda: max(
            self.choices(), key=lambda flags: self.theirs(flags).prefill_rate(1)
        )
        match.tuning.searches["long-decode"] = self.best_decode

    def choices(self) -> list[list[str]]:
        """The best flags for a short prompt, but for attention."""
        flags = self.match.tuning["prefill"]
        return [[*attention, *flags[len(attention) :]] for attention in ATTENTION]

    def best_decode(self) -> list[str]:
        choices = self.choices()
        for flags in choices:
            self.theirs(flags).prefill_rate(1)  # so that the trials run close together
        return max(choices, key=lambda flags: self.theirs(flags).decode_rate())

    def reader(self, command: list[str | Path]) -> Reader:
        if tuple(command) not in self.readers:
            self.readers[tuple(command)] = Reader(self.stack.enter_context(warm_server(command)))
        return self.readers[tuple(command)]

    def ours(self) -> Reader:
        return self.reader(self.match.tandem.command("serve", "int8"))

    def theirs(self, flags: list[str]) -> Reader:
        return self.reader(self.match.peer.server_command(flags, 1, LONG_PROMPT_TOKENS + 256))

    def prefill(self, row: str) -> None:
        ours, flags = self.ours(), self.match.tuning[row]
        rival = Contender(LLAMA_CPP, "Q8_0", flags), self.theirs(flags).prefill_rate
        self.match.race(row, f"prefill {LONG_PROMPT_TOKENS:,}, int8", ours.prefill_rate, [rival])

    def decode(self, row: str) -> None:
        flags = self.match.tuning[row]
        ours, theirs = self.ours(), self.theirs(flags)
        for reader in [ours, theirs]:
            reader.prefill_rate(reader.cached_seed)  # unless it has read that prompt
        rival = Contender(LLAMA_CPP, "Q8_0", flags), theirs.decode_rate
        title = f"decode at {LONG_PROMPT_TOKENS:,} of context, int8"
        self.match.race(row, title, ours.decode_rate, [rival])
