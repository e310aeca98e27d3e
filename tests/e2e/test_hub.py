"""The hub client, against a mock hub and against huggingface_hub's view of the cache."""

import json
import os
import pty
import re
import resource
import signal
import socket
import struct
import subprocess
from collections.abc import Iterator
from pathlib import Path

import huggingface_hub
import pytest
import requests
from mock_hub import REPO_ID, MockHub, file_hash
from program import TANDEM, TINY_MODELS, launch, refusal, serve
from test_ranked_vocabularies import BYTES, KIMI_CONFIG, RECORDED, write_tekken, write_tiktoken

WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"
Files = dict[str, bytes]
Env = dict[str, str]


@pytest.fixture
def files() -> Files:
    names = [
        "config.json",
        "tokenizer.json",
        "tokenizer_config.json",
        "chat_template.jinja",
        WEIGHTS,
    ]
    tiny = {name: (TINY_MODELS / "llama" / name).read_bytes() for name in names}
    return tiny | {"generation_config.json": b'{"do_sample": false}'}


@pytest.fixture
def hub(files: Files) -> Iterator[MockHub]:
    hub = MockHub()
    hub.publish(files | {"README.md": b"hello", "pytorch_model.bin": b"pickle"})
    yield hub
    hub.close()


@pytest.fixture
def env(hub: MockHub, tmp_path: Path) -> Env:
    """Nothing of the caller's: no real token, cache or endpoint."""
    return {"HOME": str(tmp_path), "HF_HOME": str(tmp_path / "hf"), "HF_ENDPOINT": hub.url}


@pytest.fixture
def repo(tmp_path: Path) -> Path:
    return tmp_path / "hf" / "hub" / "models--owner--model"


def start(env: Env, *flags: str) -> str:
    """Starts a server on the mock's model, stops it, and returns its log."""
    with serve(REPO_ID, *flags, env=env) as server:
        return server.log


def snapshot(repo: Path, ref: str = "main") -> Files:
    folder = repo / "snapshots" / (repo / "refs" / ref).read_text()
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def partial_weights(repo: Path, files: Files) -> Path:
    return repo / "blobs" / f"{file_hash(WEIGHTS, files[WEIGHTS])}.incomplete"


def assert_no_weights(repo: Path, files: Files) -> None:
    assert not (repo / "blobs" / file_hash(WEIGHTS, files[WEIGHTS])).exists()
    assert not list(repo.glob(f"snapshots/*/{WEIGHTS}"))
    assert not (repo / "refs" / "main").exists()


def shard(files: Files) -> Files:
    """The same model, with its tensors dealt out over two files."""
    result = dict(files)
    whole = result.pop(WEIGHTS)
    start = 8 + struct.unpack_from("<Q", whole)[0]
    tensors = [item for item in json.loads(whole[8:start]).items() if item[0] != "__metadata__"]
    weight_map = {}
    for part in range(2):
        name, header, data = f"model-0000{part + 1}-of-00002.safetensors", {}, b""
        for key, entry in tensors[part::2]:
            begin, end = entry["data_offsets"]
            header[key] = entry | {"data_offsets": [len(data), len(data) + end - begin]}
            data += whole[start + begin : start + end]
            weight_map[key] = name
        text = json.dumps(header).encode()
        result[name] = struct.pack("<Q", len(text)) + text + data
    return result | {INDEX: json.dumps({"weight_map": weight_map}).encode()}


def test_downloads_only_what_serving_needs_and_only_once(hub, env, repo, files):
    start(env)
    assert snapshot(repo) == files
    hub.seen.clear()
    start(env)
    assert [seen.path for seen in hub.seen] == [f"/api/models/{REPO_ID}/revision/main"]


def test_huggingface_hub_reads_what_we_download(env, repo, files):
    start(env)
    found = huggingface_hub.try_to_load_from_cache(REPO_ID, WEIGHTS, cache_dir=repo.parent)
    assert Path(found).read_bytes() == files[WEIGHTS]
    scan = huggingface_hub.scan_cache_dir(repo.parent)
    assert not scan.warnings
    assert scan.size_on_disk == sum(map(len, files.values()))


def test_we_read_what_huggingface_hub_downloads(hub, env, repo, files):
    for name in files:
        huggingface_hub.hf_hub_download(
            REPO_ID, name, cache_dir=repo.parent, endpoint=hub.url, token=False
        )
    hub.seen.clear()
    start(env | {"HF_HUB_OFFLINE": "1"})
    assert not hub.seen
    # A new commit shares the blobs, so their names must agree too.
    hub.publish(files)
    start(env)
    assert not [seen for seen in hub.seen if seen.method == "GET" and "/bytes/" in seen.path]


@pytest.mark.parametrize(
    ("variables", "cache"),
    [
        ({}, ".cache/huggingface/hub"),
        ({"XDG_CACHE_HOME": "~/xdg"}, "xdg/huggingface/hub"),
        ({"HF_HOME": "~/hf", "HF_HUB_CACHE": "~/own"}, "own"),
    ],
)
def test_the_cache_is_where_the_variables_say(env, tmp_path, files, variables, cache):
    del env["HF_HOME"]
    start(env | variables)
    assert snapshot(tmp_path / cache / "models--owner--model") == files


def test_shards_are_those_that_the_index_names(hub, env, repo, files):
    hub.publish(shard(files) | {"consolidated.safetensors": b"a second copy"})
    start(env)
    assert snapshot(repo) == shard(files)
    next(repo.glob("snapshots/*/model-00002*")).unlink()
    assert "HF_HUB_OFFLINE" in refusal(REPO_ID, env=env | {"HF_HUB_OFFLINE": "true"})


def test_revisions(hub, env, repo, files):
    changed = files | {"generation_config.json": b"{}"}
    commit = hub.publish(changed, ref="refs/pr/1")
    start(env, "--revision", commit)
    assert not (repo / "refs").exists()
    start(env, "--revision", "refs/pr/1")
    assert snapshot(repo, "refs/pr/1") == changed
    assert "no revision v9" in refusal(REPO_ID, "--revision", "v9", env=env)


def test_the_token_opens_a_gated_model_and_stays_with_the_hub(hub, env, repo, tmp_path):
    hub.token = "hf_secret"
    assert "is gated" in refusal(REPO_ID, env=env)
    wrong = refusal(REPO_ID, env=env | {"HF_TOKEN": "hf_wrong"})
    assert "HF_TOKEN" in wrong and "hf_wrong" not in wrong
    assert "HF_TOKEN" in refusal(REPO_ID, env=env | {"HF_TOKEN": "hf_secret\r\nX-Extra: 1"})
    (tmp_path / "hf").mkdir(exist_ok=True)
    (tmp_path / "hf" / "token").write_text("hf_secret\n")
    assert "hf_secret" not in start(env)
    assert [seen.authorization for seen in hub.weight_downloads()] == [None]


def test_an_expired_token_blocks_only_a_gated_model(hub, env, repo, files):
    hub.expired_token, hub.token = "hf_old", "hf_new"
    env |= {"HF_TOKEN": "hf_old"}
    assert "check that your token" in refusal(REPO_ID, env=env)
    hub.token = None
    log = start(env)
    assert log.count("refuses your token") == 1 and "hf_old" not in log
    assert snapshot(repo) == files


def test_a_busy_hub_is_waited_out(hub, env, repo, files):
    hub.busy = {
        "/api/": [(429, {"RateLimit": '"api";r=0;t=1'})],
        "/resolve/": [(503, {})] * 4,
        "/bytes/": [(429, {"Retry-After": "1"})],
    }
    waits = re.findall(r"status (\d+); trying again in (\S+) s", start(env))
    guessed = [("503", pause) for pause in ["0.25", "0.5", "1", "2"]]
    assert waits == [("429", "1.5"), *guessed, ("429", "1.5")]
    assert snapshot(repo) == files


@pytest.mark.parametrize("after", ["86400", "Fri, 01 Jan 2100 00:00:00 GMT", "9" * 30])
def test_a_wait_beyond_all_patience_is_not_begun(hub, env, after):
    hub.busy = {"/api/": [(429, {"Retry-After": after})]}
    assert re.search(r"status 429\. Run again in \d{5,} s", refusal(REPO_ID, env=env))


def test_a_cached_model_does_not_wait_for_a_busy_hub(hub, env, files):
    start(env)
    hub.publish(files)
    hub.busy = {"/resolve/": [(429, {"Retry-After": "300"})] * 9}
    log = start(env)
    assert "using the cached copy" in log and "trying again" not in log


def test_the_fingerprint_follows_the_commit(hub, env, files):
    def fingerprint():
        with serve(REPO_ID, env=env) as server:
            reply = server.post("/v1/completions", {"prompt": "a", "max_tokens": 1})
            return reply.json()["system_fingerprint"]

    first = fingerprint()
    assert fingerprint() == first
    hub.publish(files)
    assert fingerprint() != first


def test_retries_resume_where_the_transfer_broke(hub, env, repo, files):
    hub.faults = ["503", "cut", "cut", "no ranges"]
    start(env)
    assert snapshot(repo) == files
    half = len(files[WEIGHTS]) // 2
    more = half + (len(files[WEIGHTS]) - half) // 2
    ranges = [seen.range for seen in hub.weight_downloads()]
    assert ranges == [None, None, f"bytes={half}-", f"bytes={more}-"]


def test_a_second_process_waits_then_finishes_what_a_killed_one_began(hub, env, repo, files):
    hub.faults = ["stall"]
    with launch(REPO_ID, env=env) as first:
        assert hub.stalled.wait(60)
        with launch(REPO_ID, env=env) as second:
            second.wait_for_log("waiting for another process")
            assert_no_weights(repo, files)
            first.process.kill()
            second.wait_for_log("listening on")
    assert snapshot(repo) == files
    assert hub.weight_downloads()[1].range == f"bytes={len(files[WEIGHTS]) // 2}-"


def test_a_damaged_partial_file_is_downloaded_afresh(env, repo, files):
    (repo / "blobs").mkdir(parents=True)
    partial_weights(repo, files).write_bytes(b"rubbish")
    start(env)
    assert snapshot(repo) == files


def test_damaged_bytes_never_enter_the_cache(hub, env, repo, files):
    hub.faults = ["corrupt"] * 2
    assert "damaged" in refusal(REPO_ID, env=env)
    assert_no_weights(repo, files)
    assert not partial_weights(repo, files).exists()


def test_a_failed_update_keeps_the_cached_revision(hub, env, repo, files):
    start(env)
    hub.publish(shard(files))
    hub.faults = ["corrupt"] * 2
    assert "using the cached copy" in start(env)
    assert snapshot(repo) == files


def test_starts_from_the_cache_when_the_hub_hangs_or_is_down(hub, env):
    start(env)
    hub.silent = True
    assert "using the cached copy" in start(env)
    hub.close()
    assert "using the cached copy" in start(env)
    assert "cannot reach" in refusal("owner/other", env=env)


def test_a_disk_that_is_too_small(hub, env, repo, files):
    hub.header_overrides = {"X-Linked-Size": str(1 << 60)}
    message = refusal(REPO_ID, env=env)
    assert "free" in message and "HF_HOME" in message
    assert not hub.weight_downloads()


def test_a_write_that_fails_midway(env, repo, files):
    def limit_file_size() -> None:
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(files[WEIGHTS]) - 1,) * 2)

    assert "HF_HOME" in refusal(REPO_ID, env=env, preexec_fn=limit_file_size)
    assert_no_weights(repo, files)
    start(env)
    assert snapshot(repo) == files


def test_names_from_the_hub_cannot_leave_the_cache(hub, env, tmp_path, files):
    escape = "../../../../escaped.safetensors"
    hub.header_overrides = {"X-Linked-Etag": f'"{escape}"'}
    assert "hash" in refusal(REPO_ID, env=env)

    hub.header_overrides = {}
    index = json.dumps({"weight_map": {"tensor": escape}}).encode()
    hub.publish(shard(files) | {INDEX: index, escape: b"x"})
    assert "shards" in refusal(REPO_ID, env=env)

    hub.commits[escape], hub.refs["main"] = files, escape
    assert "no listing" in refusal(REPO_ID, env=env)
    assert "--revision" in refusal(REPO_ID, "--revision", escape, env=env)
    assert not list(tmp_path.rglob("escaped*"))


@pytest.mark.parametrize(
    ("missing", "added", "words"),
    [
        (WEIGHTS, "pytorch_model.bin", ["pickled", "save_pretrained"]),
        ("tokenizer.json", "tokenizer.model", ["tokenizer.json", "save_pretrained"]),
    ],
)
def test_models_in_other_formats(hub, env, files, missing, added, words):
    hub.publish({name: files[name] for name in files if name != missing} | {added: b"x"})
    message = refusal(REPO_ID, env=env)
    assert all(word in message for word in words)
    assert len(hub.seen) == 1


@pytest.mark.parametrize("name", ["tekken.json", "tiktoken.model"])
def test_another_vocabulary_is_fetched_only_without_tokenizer_json(hub, env, files, tmp_path, name):
    hub.publish(files | {name: b"{}"})
    start(env)
    assert not any(seen.path.endswith(name) for seen in hub.seen)

    write_tekken(tmp_path, RECORDED["v7"]["file"], BYTES)
    write_tiktoken(tmp_path, KIMI_CONFIG, BYTES)
    others = {each: (tmp_path / each).read_bytes() for each in [name, "tokenizer_config.json"]}
    hub.publish({each: files[each] for each in files if each != "tokenizer.json"} | others)
    env = env | {"HF_HOME": str(tmp_path / "other")}
    start(env)
    start(env | {"HF_HUB_OFFLINE": "1"})


def test_an_unsupported_family_is_refused_before_its_weights_download(hub, env, files):
    config = json.loads(files["config.json"]) | {"model_type": "t5", "architectures": ["T5Model"]}
    hub.publish(files | {"config.json": json.dumps(config).encode()})
    assert "t5" in refusal(REPO_ID, env=env).lower()
    assert not hub.weight_downloads()


@pytest.mark.parametrize(
    ("like", "changes", "nearest"),
    [
        ("llama", {"model_type": "smollm4", "architectures": None}, "smollm3"),
        ("mixtral", {"model_type": "acme"}, "mixtral"),
        ("qwen3_moe", {"model_type": "acme", "architectures": ["AcmeForCausalLM"]}, "qwen3_moe"),
        ("granite", {"model_type": "acme", "architectures": None}, "granite"),
    ],
)
def test_an_unknown_family_is_told_the_nearest(hub, env, files, like, changes, nearest):
    """By its name, by its class's, and by its keys alone."""
    config = json.loads((TINY_MODELS / like / "config.json").read_text()) | changes
    hub.publish(files | {"config.json": json.dumps(config).encode()})
    assert refusal(REPO_ID, env=env).endswith(f"The nearest to this model is {nearest}")
    assert not hub.weight_downloads()


def test_mistyped_models(hub, env, tmp_path):
    assert "cannot open the folder" in refusal(tmp_path / "nowhere", env=env)
    assert "cannot open the folder" in refusal("./nowhere", env=env)
    assert "is a file" in refusal(TINY_MODELS / "llama" / WEIGHTS, env=env)
    assert not hub.seen
    assert "Check the spelling" in refusal("owner/modle", env=env)


def test_progress_is_a_bar_only_on_a_terminal(hub, env, files, tmp_path):
    hub.publish(files | {"tokenizer.json": files["tokenizer.json"] + b" " * (2 << 20)})
    log = start(env | {"HF_HOME": str(tmp_path / "piped")})
    assert "downloading tokenizer.json" in log and "\x1b" not in log

    screen, terminal = pty.openpty()
    with open(screen, "rb", buffering=0) as output, launch(REPO_ID, env=env, stderr=terminal):
        os.close(terminal)
        shown = b""
        while b"listening on" not in shown:
            shown += output.read(4096)
    assert b"\r[####################] 100%" in shown


def test_plan_fetches_only_the_config(hub, env):
    plan = subprocess.run([TANDEM, "plan", REPO_ID, "--json"], env=env, capture_output=True)
    assert json.loads(plan.stdout)["fits"]
    fetched = {seen.path.rpartition("/")[2] for seen in hub.seen if "/api/" not in seen.path}
    assert fetched == {"config.json"}
    start(env)


def test_live_answers_while_the_model_downloads(hub, env):
    hub.faults = ["stall"]
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with launch(REPO_ID, "--port", str(port), env=env):
        assert hub.stalled.wait(60)
        for path, status in [("live", 200), ("health", 503)]:
            assert requests.get(f"http://127.0.0.1:{port}/{path}").status_code == status


def test_the_template_for_tools_is_fetched_too(hub, env, files):
    hub.publish(files | {"additional_chat_templates/tool_use.jinja": b"with tools"})
    tools = [{"type": "function", "function": {"name": "f"}}]
    body = {"messages": [{"role": "user", "content": "a"}], "tools": tools}
    with serve(REPO_ID, env=env) as server:
        assert server.post("/chat_tokenize", body).json()["templated_text"] == "with tools"


def test_a_cached_copy_that_may_lack_a_file_is_named(hub, env, files, repo):
    offline = env | {"HF_HUB_OFFLINE": "1"}
    start(env)
    next(repo.glob("snapshots/*/generation_config.json")).unlink()
    assert "may lack generation_config.json" in start(offline)
    del files["generation_config.json"]
    hub.publish(files)
    start(env)
    assert "may lack" not in start(offline)
