"""Drives the real Claude Code and Codex through a task with tool calls, and checks the cache hits.

The model is scripted, with SmolLM3's tokenizer and chat template. The cue for each reply is in the
result of the call before it, so the last one comes only if every tool really ran. The server and
the agents share a network namespace that has only loopback.
"""

import argparse
import fcntl
import json
import socket
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

from huggingface_hub import snapshot_download
from local_server import TANDEM, serve
from scripted_model import call, write_scripted_model

SMOLLM3 = "HuggingFaceTB/SmolLM3-3B"
SMOLLM3_FILES = ["tokenizer.json", "chat_template.jinja"]
MODEL = "scripted"
KEY = "local-key"
CONTEXT = 65536
LEAST_HIT = 0.95
TASK, FOLLOW_UP = "Read the notes. CUE_TASK", "Are you sure? CUE_FOLLOW_UP"
ANSWER, SECOND_ANSWER = "The notes say that all is well.", "Yes, I have read both of them."
NOTES = {"first.txt": "Go on with second.txt. CUE_FIRST", "second.txt": "All is well. CUE_SECOND"}


@dataclass
class Launch:
    first: list[str]
    resumed: list[str]
    environment: dict[str, str]


@dataclass
class Agent:
    name: str
    route: str
    script: dict[str, str]
    set_up: Callable[[str, Path], Launch]  # given the server's address and a home folder


def packaged(package: str, path: str) -> str:
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        sys.exit(f"{package} is missing: install tools/requirements-clients.txt")
    return str(Path(spec.origin).parent / path)


def set_up_claude_code(url: str, _home: Path) -> Launch:
    command = [packaged("claude_agent_sdk", "_bundled/claude"), "--model", MODEL, "-p"]
    environment = {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_AUTH_TOKEN": KEY,
        "CLAUDE_CODE_MAX_CONTEXT_TOKENS": str(CONTEXT),
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "ENABLE_TOOL_SEARCH": "true",
    }
    return Launch([*command, TASK], [*command, FOLLOW_UP, "--continue"], environment)


def set_up_codex(url: str, home: Path) -> Launch:
    (home / ".codex").mkdir()
    (home / ".codex/config.toml").write_text(f"""
        model = "{MODEL}"
        model_provider = "tandem"
        model_context_window = {CONTEXT}
        check_for_update_on_startup = false
        analytics.enabled = false
        features.plugins = false

        [model_providers.tandem]
        name = "Tandem"
        base_url = "{url}/v1"
        env_key = "TANDEM_API_KEY"
    """)
    command = [packaged("codex_cli_bin", "bin/codex"), "exec", "--skip-git-repo-check"]
    return Launch(
        [*command, TASK], [*command, "resume", "--last", FOLLOW_UP], {"TANDEM_API_KEY": KEY}
    )


THOUGHT = "<think>\nThe notes start in first.txt.\n</think>\n"
ENDING = {"CUE_SECOND": ANSWER, "CUE_FOLLOW_UP": SECOND_ANSWER}
AGENTS = [
    Agent(
        "Claude Code",
        "/v1/messages",
        {
            "CUE_TASK": THOUGHT + call("Bash", command="cat first.txt"),
            # It then adds a tool to the middle of its list, which must not spoil the cache.
            "CUE_FIRST": call("ToolSearch", query="select:NotebookEdit"),
            "You can now call this function": call("Bash", command="cat second.txt"),
        }
        | ENDING,
        set_up_claude_code,
    ),
    Agent(
        "Codex",
        "/v1/responses",
        {
            "CUE_TASK": THOUGHT + call("exec_command", cmd="cat first.txt"),
            "CUE_FIRST": call("exec_command", cmd="cat second.txt"),
        }
        | ENDING,
        set_up_codex,
    ),
]


def run_task(agent: Agent, url: str, folder: Path) -> None:
    home, project = folder / "home", folder / "project"
    home.mkdir()
    project.mkdir()
    for name, text in NOTES.items():
        (project / name).write_text(text)
    launch = agent.set_up(url, home)
    environment = {"HOME": str(home), "PATH": "/usr/bin:/bin"} | launch.environment
    for command, answer in [(launch.first, ANSWER), (launch.resumed, SECOND_ANSWER)]:
        result = subprocess.run(
            command,
            cwd=project,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
        if result.stdout.strip() != answer:
            sys.exit(f"FAILED: {agent.name} answered:\n{result.stdout}\n{result.stderr}")


def check(agent: Agent, tandem: Path, tokenizer: Path, template: Path) -> bool:
    log: list[str] = []
    with tempfile.TemporaryDirectory(prefix="tandem-") as name:
        folder = Path(name)
        model = write_scripted_model(
            folder / "model", agent.script, tokenizer, template.read_text(), CONTEXT
        )
        flags = ["--precision", "f32", "--served-model-name", MODEL, "--api-key", KEY]
        with serve(tandem, str(model), *flags, "--json-output", log=log) as url:
            run_task(agent, url, folder)
    turns = [line for line in map(json.loads, log) if line.get("route") == agent.route]
    passed = len(turns) == len(agent.script)
    print(f"{agent.name}: {len(turns)} turns, the first of {turns[0]['prompt_tokens']} tokens")
    for earlier, turn in pairwise(turns):
        hit = min(turn["cached_tokens"] / earlier["prompt_tokens"], 1)
        passed &= hit >= LEAST_HIT
        print(f"  {turn['cached_tokens']} of {turn['prompt_tokens']} cached: {hit:.1%} of the last")
    print(f"{'ok' if passed else 'FAILED'}: {agent.name}", flush=True)
    return passed


def isolate(is_isolated: bool, *flags: str) -> None:
    """Runs this program anew in a network namespace, with `flags`, and returns only in there."""
    if not is_isolated:
        again = [sys.executable, *sys.argv, *flags, "--isolated"]
        sys.exit(subprocess.run(["unshare", "--map-root-user", "--net", *again]).returncode)
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("the network namespace has more than loopback")
    set_flags, up = 0x8914, 1  # SIOCSIFFLAGS, IFF_UP
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tandem", type=Path, default=TANDEM)
    parser.add_argument(
        "--folder", type=Path, help="with the tokenizer and template, if not SmolLM3's"
    )
    parser.add_argument("--chat-template", type=Path, help="another, with Hermes's calls")
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    folder = arguments.folder or Path(snapshot_download(SMOLLM3, allow_patterns=SMOLLM3_FILES))
    isolate(arguments.isolated, "--folder", str(folder))
    tokenizer, template = (folder / name for name in SMOLLM3_FILES)
    template = arguments.chat_template or template
    results = [check(agent, arguments.tandem, tokenizer, template) for agent in AGENTS]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
