"""The peers' best settings. Each is searched for when it is first needed, then kept in a file."""

import json
from collections.abc import Callable
from typing import Any

from files import read_json
from peer import Peer
from serving import OUTPUT_TOKENS, PROMPT_TOKENS


class Tuning:
    def __init__(self, peer: Peer, name: str = "settings") -> None:
        self.path = peer.work / f"{name}-{peer.programs.parent.name}-{peer.threads}.json"
        self.found = read_json(self.path) if self.path.exists() else {}
        self.searches: dict[str, Callable[[], object]] = {
            "prefill": lambda: peer.best_prefill("Q8_0", PROMPT_TOKENS),
            "prefill-int4": lambda: peer.best_prefill("Q4_0", PROMPT_TOKENS),
            "prefill-bf16": lambda: peer.best_prefill("BF16", PROMPT_TOKENS),
            "fastest_format": lambda: peer.fastest_prefill_format(self["prefill"], PROMPT_TOKENS),
            "fastest_prefill": lambda: peer.best_prefill(self["fastest_format"], PROMPT_TOKENS),
            "decode": lambda: peer.best_decode("Q8_0", OUTPUT_TOKENS),
            "decode-int4": lambda: peer.best_decode("Q4_0", OUTPUT_TOKENS),
            "serving": peer.best_serving,
        }

    def __getitem__(self, setting: str) -> Any:
        if setting not in self.found:
            self.found[setting] = self.searches[setting]()
            self.path.write_text(json.dumps(self.found))
        return self.found[setting]
