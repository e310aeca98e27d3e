"""Asks tests/grammar/probe.cc what a grammar admits."""

import json
import subprocess
from contextlib import contextmanager

from program import TANDEM, TINY_MODELS


@contextmanager
def probing():
    command = [TANDEM.parent / "tests/grammar/grammar_probe", TINY_MODELS / "llama"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:

        def ask(**question):
            print(json.dumps(question), file=process.stdin, flush=True)
            line = process.stdout.readline()
            assert line, question
            return json.loads(line)

        yield ask
