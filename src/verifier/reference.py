"""The checkpoint as transformers finds it."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from findings import CannotCompare, Json


@dataclass
class Reference:
    location: str
    options: Json  # of from_pretrained

    @property
    def is_gguf(self) -> bool:
        return "gguf_file" in self.options

    def failure(self, what: str) -> CannotCompare:
        remedy = "A newer transformers may do better, or unquantized weights as --reference"
        if self.is_gguf:
            remedy = "Give the checkpoint that the file was converted from as --reference"
        return CannotCompare(f"transformers cannot {what}. {remedy}")

    @contextmanager
    def attempt(self, what: str) -> Iterator[None]:
        """transformers raises errors of every type."""
        try:
            yield
        except CannotCompare:
            raise
        except Exception as error:
            if "trust_remote_code" in str(error):
                raise CannotCompare(
                    f"transformers needs the model's own code to {what}. If you trust that, give "
                    "--trust-remote-code"
                ) from error
            cause = " ".join(str(error).split())[:500].rstrip(".!")
            raise self.failure(f"{what}: {cause}") from error


def find_reference(arguments: argparse.Namespace, trace: Json) -> Reference:
    options: Json = {"trust_remote_code": arguments.trust_remote_code}
    path = Path(arguments.reference or trace["path"])
    if path.is_file():
        return Reference(str(path.absolute().parent), options | {"gguf_file": path.name})
    if trace["commit"] and not arguments.reference:
        # By its id, since transformers may need files that Tandem has not fetched.
        return Reference(arguments.model, options | {"revision": trace["commit"]})
    return Reference(arguments.reference or trace["path"], options)
