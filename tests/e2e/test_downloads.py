"""`tandem pull`, `list` and `rm`, against a mock hub and huggingface_hub's view of the cache."""

import fcntl
import json
import resource

import huggingface_hub
import pytest
from mock_hub import REPO_ID, MockHub
from program import TINY_ADAPTERS, TINY_MODELS, serve, tandem
from streams import DRAFTING
from test_gguf_hub import FILES, IN_PARTS

SAFETENSORS = {path.name: path.read_bytes() for path in (TINY_MODELS / "llama").iterdir()}


@pytest.fixture
def hub():
    hub = MockHub()
    yield hub
    hub.close()


@pytest.fixture
def env(hub, tmp_path):
    return {
        "HOME": str(tmp_path),
        "OLLAMA_MODELS": str(tmp_path / "ollama"),
        "HF_ENDPOINT": hub.url,
    }


@pytest.fixture
def cache(tmp_path):
    return tmp_path / ".cache/huggingface/hub"


def names(env):
    return tandem("list", "--names", env=env).stdout.split()


def test_a_model_is_pulled_listed_served_offline_and_removed(hub, env, cache, tmp_path):
    hub.publish(SAFETENSORS)
    assert tandem("plan", REPO_ID, env=env).returncode == 0
    assert "nothing is downloaded" in tandem("list", env=env).stdout
    folder = tandem("pull", REPO_ID, env=env).stdout.strip()
    assert folder == huggingface_hub.snapshot_download(
        REPO_ID, cache_dir=cache, local_files_only=True
    )
    size = huggingface_hub.scan_cache_dir(cache).size_on_disk
    assert float(tandem("list", env=env).stdout.split()[0]) == pytest.approx(size / 1024, abs=0.1)
    assert f"tandem serve {REPO_ID}\n" in tandem("serve", env=env).stderr
    for model in (REPO_ID, TINY_MODELS / "llama"):
        with serve(model, env=env | {"HF_HUB_OFFLINE": "1"}):
            pass

    with next(cache.glob(".locks/*/*.lock")).open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert "is being downloaded" in tandem("rm", REPO_ID, env=env).stderr
    assert "of packed weights" in tandem("rm", REPO_ID, env=env).stdout
    assert not huggingface_hub.scan_cache_dir(cache).repos
    assert len(list(tmp_path.glob(".cache/tandem/weights/*.tandem-pack"))) == 1  # the other model's


def test_gguf_models_come_and_go_one_by_one(hub, env, cache):
    hub.publish(FILES)
    models = [f"{REPO_ID}:F16", f"{REPO_ID}:Q4_K_M"]
    assert tandem("pull", *models, f"{REPO_ID}:Q8_0", env=env).returncode == 0
    assert names(env)[:2] == models
    assert "has 3 GGUF models" in tandem("rm", REPO_ID, env=env).stderr
    # What an interrupted download has left is a row of its own.
    (next(cache.glob("*/blobs")) / "0.incomplete").write_bytes(b"half")
    assert f"{REPO_ID}  (incomplete)" in tandem("list", env=env).stdout
    assert tandem("rm", REPO_ID, env=env).returncode == 0
    assert len(names(env)) == 3
    assert tandem("rm", names(env)[2], models[0], env=env).returncode == 0
    assert names(env) == models[1:]
    assert [blob.read_bytes() for blob in cache.glob("*/blobs/*")] == [FILES["tiny-UD-Q4_K_M.gguf"]]
    assert len(IN_PARTS) > 1 and not huggingface_hub.scan_cache_dir(cache).warnings
    assert "no downloaded file" in tandem("rm", models[0], env=env).stderr


def test_downloads_go_to_the_folder_that_a_flag_names(hub, env, cache, tmp_path):
    hub.publish(SAFETENSORS)
    flags = ["--download-dir", tmp_path / "elsewhere"]
    assert tandem("pull", REPO_ID, *flags, env=env).stdout.startswith(str(flags[1]))
    assert (names(env), tandem("list", "--names", *flags, env=env).stdout) == ([], REPO_ID + "\n")
    assert str(cache) in tandem("list", "--download-dir", "", env=env).stdout
    assert REPO_ID in tandem("serve", *flags, env=env).stderr
    offline = env | {"HF_HUB_OFFLINE": "1"}
    assert tandem("chat", REPO_ID, "-n", "1", *flags, env=offline, stdin="a").returncode == 0
    assert tandem("rm", REPO_ID, *flags, env=env).returncode == 0
    assert not cache.exists() and not huggingface_hub.scan_cache_dir(flags[1]).repos


@pytest.mark.parametrize(
    ("role", "flag", "folder", "model"),
    [
        ("adapter", "--lora", TINY_ADAPTERS / "llama/all", TINY_MODELS / "llama"),
        ("drafter", "--drafter", DRAFTING / "eagle3", DRAFTING / "llama"),
    ],
)
def test_what_goes_with_a_model_is_pulled_for_offline_use(hub, env, role, flag, folder, model):
    hub.publish({path.name: path.read_bytes() for path in folder.iterdir()})
    assert tandem("pull", REPO_ID, "--as", role, env=env).returncode == 0
    assert f"{REPO_ID}  ({role})" in tandem("list", env=env).stdout
    with serve(model, flag, REPO_ID, env=env | {"HF_HUB_OFFLINE": "1"}) as server:
        assert server.post("/v1/completions", {"prompt": "a"}).ok


def test_an_unknown_family_is_refused_before_its_weights_come(hub, env):
    hub.publish(SAFETENSORS | {"config.json": b'{"model_type": "unheard_of"}'})
    result = tandem("pull", REPO_ID, env=env)
    assert (result.returncode, hub.weight_downloads()) == (69, [])
    assert "unheard_of" in result.stderr


def test_rm_leaves_folders_and_ollamas_models_alone(env, tmp_path):
    manifest = tmp_path / "ollama/manifests/registry.ollama.ai/library/tiny/1b"
    blob = tmp_path / "ollama/blobs" / f"sha256-{'0' * 64}"
    layer = {
        "mediaType": "application/vnd.ollama.image.model",
        "digest": blob.name.replace("-", ":"),
    }
    for path, text in [(manifest, json.dumps({"layers": [layer]})), (blob, "GGUF")]:
        path.parent.mkdir(parents=True)
        path.write_text(text)
    assert names(env) == ["tiny:1b"]
    assert "Run ollama rm tiny:1b" in tandem("rm", "tiny:1b", env=env).stderr
    for name in ("ollama", "ollama/blobs", "..", "../..", str(tmp_path)):
        assert "not among the downloads" in tandem("rm", name, env=env, cwd=tmp_path).stderr
    assert blob.exists()


def test_serve_without_a_model_suggests_those_that_fit(env):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))

    result = tandem("serve", env=env, preexec_fn=limit)
    assert result.returncode == 1
    assert "tandem serve HuggingFaceTB/SmolLM2-135M-Instruct" in result.stderr
    assert "granite" in result.stderr and "SmolLM3" not in result.stderr


def test_suggestions_from_another_folder_say_that_it_must_be_named(hub, env, tmp_path):
    hub.publish(SAFETENSORS)
    elsewhere = ("--download-dir", tmp_path / "elsewhere")
    assert tandem("pull", REPO_ID, *elsewhere, env=env).returncode == 0
    named = tandem("serve", *elsewhere, env=env).stderr
    assert f"tandem serve {REPO_ID}\n" in named and "the same folder" in named
    unnamed = tandem("serve", env=env).stderr
    assert REPO_ID not in unnamed and "the same folder" not in unnamed
