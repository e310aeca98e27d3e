"""llama.cpp's drafting, and the search for its best settings."""

from peer import ATTENTION, Peer, climb
from serving import warm_server
from workloads import Prompt, Reply, ask, decode_rate

MODES = ["simple", "map-k", "map-k4v", "mod"]
MATCH_TOKENS = [2, 3, 6, 12]
DRAFT_TOKENS = [7, 15, 31, 48]


def ask_peer(peer: Peer, flags: list[str], prompts: list[Prompt]) -> list[Reply]:
    """Each prompt gets a new server, because some modes remember earlier requests."""
    command = peer.command("llama-server", "Q8_0", ["-np", "1", "-c", "1024", "--log-disable"])
    replies = []
    for prompt in prompts:
        with warm_server([*command, *flags]) as server:
            replies.append(ask(server, prompt, temperature=0))
    return replies


def mode_flags(mode: str, match: int, draft: int) -> list[str]:
    sizes = {"size-n": match, "size-m": draft}
    if mode == "mod":
        sizes = {"n-match": match, "n-max": draft, "n-min": 1}
    flags = ["--spec-type", f"ngram-{mode}"]
    for name, size in sizes.items():
        flags += [f"--spec-ngram-{mode}-{name}", str(size)]
    return flags


def best_ngram_flags(peer: Peer, plain_flags: list[str], prompts: list[Prompt]) -> list[str]:
    """Settles one choice at a time. Of a flag that is given twice, llama.cpp takes the last."""
    rates: dict[tuple[str, ...], float] = {}

    def rate(flags: list[str]) -> float:
        if tuple(flags) not in rates:
            rates[tuple(flags)] = decode_rate(ask_peer(peer, [*plain_flags, *flags], prompts))
        return rates[tuple(flags)]

    match, draft = 3, 15
    mode = max(MODES, key=lambda each: rate(mode_flags(each, match, draft)))
    draft = max(DRAFT_TOKENS, key=lambda each: rate(mode_flags(mode, match, each)))
    match = max(MATCH_TOKENS, key=lambda each: rate(mode_flags(mode, each, draft)))
    best = max(mode_flags(mode, match, draft), ["--spec-type", "ngram-cache"], key=rate)
    return [*plain_flags, *max(([*best, *flags] for flags in ATTENTION), key=rate)]


def best_model_flags(
    peer: Peer, drafter: Peer, plain_flags: list[str], prompts: list[Prompt]
) -> list[str]:
    def rate(flags: list[str]) -> float:
        return decode_rate(ask_peer(peer, [*kind, *flags], prompts))

    kind = [*plain_flags, "--spec-type", "draft-simple"]
    return kind + climb(
        rate,
        [["-md", str(drafter.gguf(form))] for form in ("Q8_0", "Q4_0")],
        [["--spec-draft-n-max", count] for count in ("3", "2", "5", "7")],
        [["--spec-draft-p-min", chance] for chance in ("0", "0.4", "0.7")],
    )
