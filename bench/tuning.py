"""llama.cpp's best settings. Each is searched for when it is first needed, then kept in a file."""

import json
from collections.abc import Callable
from typing import Any

from files import read_json
from peer import Peer


class Tuning:
    def __init__(self, peer: Peer, prompt_tokens: int, output_tokens: int) -> None:
        self.path = peer.work / f"settings-{peer.programs.parent.name}-{peer.threads}.json"
        self.found = read_json(self.path) if self.path.exists() else {}
        self.searches: dict[str, Callable[[], object]] = {
            "prefill": lambda: peer.best_prefill("Q8_0", prompt_tokens),
            "fastest_format": lambda: peer.fastest_prefill_format(self["prefill"], prompt_tokens),
            "fastest_prefill": lambda: peer.best_prefill(self["fastest_format"], prompt_tokens),
            "decode": lambda: peer.best_decode(output_tokens),
            "serving": peer.best_serving,
        }

    def __getitem__(self, setting: str) -> Any:
        if setting not in self.found:
            self.found[setting] = self.searches[setting]()
            self.path.write_text(json.dumps(self.found))
        return self.found[setting]
