"""Finds the fastest peer, format and settings for a kind of work, and remembers every trial."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

from peer import ATTENTION, Peer, climb
from results import LLAMA_CPP
from tuning import Tuning

IK = "ik_llama.cpp"
# No setting makes up for a first trial this far behind the best so far.
HOPELESS = 0.7

Settings = list[list[list[str]]]

IK_ATTENTION = [["-fa", "1"], ["-fa", "0"]]
# A quantized cache needs flash attention.
ATTENTION_AND_CACHE = [ATTENTION[0], ["-fa", "on", "-ctk", "q8_0", "-ctv", "q8_0"], ATTENTION[1]]
# Each setting's likeliest choice is the first.
SETTINGS: dict[str, dict[str, Settings]] = {
    "prefill": {
        IK: [[["-rtr", "1"], ["-rtr", "0"]], IK_ATTENTION],
        LLAMA_CPP: [ATTENTION, [["-ub", "512"], ["-ub", "128"]]],
    },
    "decode": {
        IK: [[["-rtr", "1"], ["-rtr", "0"]], IK_ATTENTION, [["-thp", "0"], ["-thp", "1"]]],
        LLAMA_CPP: [ATTENTION, [["-lm", "mmap"], ["-lm", "none"]]],
    },
    "long": {IK: [[["-rtr"]], ATTENTION_AND_CACHE], LLAMA_CPP: [ATTENTION_AND_CACHE]},
    "streams": {
        IK: [[["-rtr"], []], ATTENTION_AND_CACHE],
        LLAMA_CPP: [ATTENTION, [["--no-kv-unified"], ["--kv-unified"]]],
    },
}


@dataclass
class Rival:
    name: str
    peer: Peer
    form: str
    flags: list[str]

    def __str__(self) -> str:
        return " ".join([self.name, self.form, *self.flags])


# Gives one or more rates, such as those of a prefill and of the decoding after it.
Trial = Callable[[Rival], Sequence[float]]


@dataclass
class Rivals:
    peers: dict[str, Peer]
    tuning: Tuning

    def fastest(
        self, work: str, forms: list[str], trial: Trial, which: int = 0, size: int = 0
    ) -> Rival:
        """By the trial's rate of index `which`. Trials of another `size` are kept apart."""
        found: list[tuple[float, Rival]] = []

        def rate(name: str, form: str, flags: list[str]) -> float:
            rival = Rival(name, self.peers[name], form, flags)
            key = f"{work} of {size}: {rival}" if size else f"{work}: {rival}"
            self.tuning.searches[key] = partial(self.run_trial, key, trial, rival)
            found.append((self.tuning[key][which], rival))
            return found[-1][0]

        for name in self.able_to(work):
            settings = SETTINGS[work][name]
            for form in forms:
                first = rate(name, form, list(chain(*(choices[0] for choices in settings))))
                if first >= HOPELESS * max(each for each, _ in found):
                    climb(partial(rate, name, form), *settings)
        return max(found, key=lambda each: each[0])[1]

    def able_to(self, work: str) -> list[str]:
        program = "llama-server" if work in ("long", "streams") else "llama-bench"
        able = [name for name, peer in self.peers.items() if (peer.programs / program).exists()]
        if not able:
            sys.exit(f"error: no peer has {program}. Build it, or choose other --rows")
        for name in self.peers.keys() - able:
            print(f"warning: {name} has no {program}, so it is left out", file=sys.stderr)
        return able

    @staticmethod
    def run_trial(key: str, trial: Trial, rival: Rival) -> Sequence[float]:
        rates = trial(rival)
        print(f"tried {key}: {', '.join(f'{rate:.1f}' for rate in rates)}", file=sys.stderr)
        return rates
