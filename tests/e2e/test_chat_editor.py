"""Line editing in `tandem chat`, on a pseudo-terminal."""

import os
import pty
import re
import select
import subprocess
import termios
from contextlib import contextmanager

from program import TANDEM, TINY_MODELS

UP, LEFT, HOME = "\x1b[A", "\x1b[D", "\x01"
# It shows what the model is asked, if that ends in '!', or its length after '?'.
TEMPLATE = """{% set text = messages[-1].content %}
{{ raise_exception('got ' ~ text | length) if text.endswith('?') }}
{{ raise_exception('asked ' ~ text | tojson) if text.endswith('!') else text }}"""


@contextmanager
def chat(home, *flags):
    (home / "template").write_text(TEMPLATE)
    keyboard, terminal = pty.openpty()
    usual = termios.tcgetattr(terminal)
    command = [TANDEM, "chat", TINY_MODELS / "llama", "--chat-template", home / "template", *flags]
    streams = {"stdin": terminal, "stdout": terminal, "stderr": terminal}
    process = subprocess.Popen(command, env={"HOME": str(home), "TERM": "xterm"}, **streams)

    def read_until(pattern):
        shown = b""
        while not re.search(pattern, shown, re.DOTALL):
            assert select.select([keyboard], [], [], 60)[0], shown
            shown += os.read(keyboard, 65536)
        return shown.decode(errors="replace")

    def enter(keys, until=rb"(afresh|s\])\r\n\r\n> ", end="\r"):
        os.write(keyboard, (keys + end).encode())
        return read_until(until)

    try:
        assert "\x1b[?2004h" in read_until(rb"\n> ")
        yield enter
        os.write(keyboard, b"\x04")
        assert process.wait(timeout=60) == 0
        read_until(rb"\x1b\[\?2004l")
        assert termios.tcgetattr(terminal) == usual
    finally:
        process.kill()
        os.close(keyboard)
        os.close(terminal)


def test_entries_are_edited_pasted_and_remembered(tmp_path):
    with chat(tmp_path, "--max-tokens=4") as enter:
        assert 'asked "grüne Tür!"' in enter(f"Tr!{LEFT}{LEFT}ü{HOME}grüne ")
        enter(f"dropped{LEFT}", until=rb"dropped", end="")
        assert 'asked "kept!"' in enter("\x03kept!")
        assert r'asked "one\ntwo!"' in enter("one\x1b\rtwo!")
        assert "tokens at" in enter("one")
        assert r'asked "see: a\n\n\tb\n/exit!"' in enter("see: \x1b[200~a\r\r\tb\r/exit\x1b[201~!")
    history = tmp_path / ".local/state/tandem/history"
    assert history.stat().st_mode & 0o077 == 0
    with chat(tmp_path) as enter:
        assert r'asked "see: a\n\n\tb\n/exit!"' in enter(UP)
        assert 'asked "grüne Tür!"' in enter(UP * 5)
    kept = history.read_bytes()
    with chat(tmp_path, "--no-history") as enter:
        enter("secret!")
    assert history.read_bytes() == kept


def test_a_paste_during_a_reply_waits_whole(tmp_path):
    with chat(tmp_path, "--max-tokens=200", "--seed=1") as enter:
        paste = "\x1b[200~" + "a" * 5000 + "\rb\x1b[201~?"
        assert "got 5003" in enter("one\r" + paste, rb"afresh\r\n\r\n> ")
