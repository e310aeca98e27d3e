"""The line that `use_tqdm` asks for."""

import sys
import time


class Progress:
    def __init__(self, total: int, shown: bool) -> None:
        self._total = total
        self._shown = shown and total > 0 and sys.stderr is not None
        # A log file would keep every redrawn line.
        self._redraws = self._shown and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        self._prompts = self._tokens = self._width = 0
        self._started = self._drawn = time.monotonic()

    def __enter__(self) -> "Progress":
        if self._redraws:
            self._draw()
        return self

    def __exit__(self, *exception: object) -> None:
        self._draw()
        if self._redraws:
            print(file=sys.stderr, flush=True)

    def add(self, prompts: int, tokens: int = 0) -> None:
        self._prompts += prompts
        self._tokens += tokens
        if time.monotonic() - self._drawn >= (0.2 if self._redraws else 10):
            self._draw()

    def _draw(self) -> None:
        if not self._shown:
            return
        self._drawn = time.monotonic()
        seconds = self._drawn - self._started
        line = f"{self._prompts}/{self._total} prompts in {seconds:.1f} s"
        if self._tokens:
            line += f", {self._tokens / seconds:.0f} output tokens/s"
        self._width = max(self._width, len(line))
        text = f"\r{line:{self._width}}" if self._redraws else f"{line}\n"
        print(text, end="", file=sys.stderr, flush=True)
