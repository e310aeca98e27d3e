"""Has the real Open WebUI answer a question about a document, through Ollama's routes.

Tandem serves it an embedder and a scripted model. The model's cue is in one passage of the
document, so the answer comes only if the search has found that passage. Both servers share a
network namespace that has only loopback.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import requests
from check_agents import CONTEXT, KEY, SMOLLM3, SMOLLM3_FILES, isolate
from huggingface_hub import snapshot_download
from local_server import TANDEM, serve
from scripted_model import write_scripted_model

RELEASE = "open-webui==0.12.4"
# Only its own local models need these, which bring PyTorch.
NEEDLESS = "accelerate|einops|faster-whisper|opencv|rapidocr|sentence-transformers|transformers"
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
EMBEDDER_FILES = ["*.json", "model.safetensors"]
ADDRESS = "http://127.0.0.1:8081"
QUESTION, ANSWER = "When does the ferry leave?", "The ferry leaves at nine, says the document."
# Open WebUI first asks the model what to search for.
SCRIPT = {"generating search queries": f'{{"queries": ["{QUESTION}"]}}', "CUE_FERRY": ANSWER}
PASSAGES = [
    "Tomatoes want a sunny bed, and water at their roots twice a week.",
    "The boat to the island departs from the north pier at nine. CUE_FERRY",
    "A compiler turns source code into instructions for a processor.",
]


def install(folder: Path) -> Path:
    """In an environment of its own, since it pins other releases of the clients' libraries."""
    done = folder / RELEASE
    if not done.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        pip = [str(folder / "bin/pip"), "install", "--quiet", "--no-warn-conflicts"]
        subprocess.run([*pip, "--no-deps", RELEASE], check=True)
        places = [str(place) for place in folder.glob("lib/*/site-packages")]
        [package] = distributions(name="open-webui", path=places)
        wanted = [each for each in package.requires or [] if "extra ==" not in each]
        subprocess.run(
            [*pip, *(each for each in wanted if not re.match(NEEDLESS, each))], check=True
        )
        done.touch()
    return folder / "bin/open-webui"


def wait_for(process: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + 300
    while process.poll() is None and time.monotonic() < deadline:
        try:
            requests.get(f"{ADDRESS}/health", timeout=60)
            return
        except requests.ConnectionError:
            time.sleep(0.5)
    raise RuntimeError("Open WebUI did not start")


def ask_about_document(model: str) -> str:
    session = requests.Session()

    def post(path: str, **options: Any) -> Any:
        reply = session.post(ADDRESS + path, timeout=120, **options)
        if not reply.ok:
            raise RuntimeError(f"{path}: {reply.text}")
        return reply.json()

    account = {"name": "Tester", "email": "tester@example.com", "password": "local-password"}
    session.headers["Authorization"] = (
        "Bearer " + post("/api/v1/auths/signup", json=account)["token"]
    )
    session.get(f"{ADDRESS}/api/models", timeout=120).raise_for_status()
    document = {"file": ("notes.txt", "\n\n".join(PASSAGES), "text/plain")}
    file = post("/api/v1/files/?process_in_background=false", files=document)
    chat = {
        "model": model,
        "messages": [{"role": "user", "content": QUESTION}],
        "files": [{"type": "file", "id": file["id"]}],
    }
    return str(post("/api/chat/completions", json=chat)["choices"][0]["message"]["content"])


def check(program: Path, tandem: Path, smollm3: Path, embedder: Path, folder: Path) -> str:
    tokenizer, template = (smollm3 / name for name in SMOLLM3_FILES)
    model = write_scripted_model(folder / "model", SCRIPT, tokenizer, template.read_text(), CONTEXT)
    with serve(tandem, str(model), str(embedder), "--precision", "f32", "--api-key", KEY) as url:
        environment = {
            "HOME": str(folder),
            "PATH": "/usr/bin:/bin",
            "DATA_DIR": str(folder),
            "OFFLINE_MODE": "true",
            "ENABLE_OPENAI_API": "false",
            "OLLAMA_BASE_URL": url,
            "OLLAMA_API_CONFIGS": f'{{"0": {{"key": "{KEY}"}}}}',
            "RAG_EMBEDDING_ENGINE": "ollama",
            "RAG_EMBEDDING_MODEL": str(embedder),
            "RAG_OLLAMA_BASE_URL": url,
            "RAG_OLLAMA_API_KEY": KEY,
            # Each passage is a chunk, and only the best one reaches the model.
            "CHUNK_SIZE": "100",
            "CHUNK_OVERLAP": "0",
            "RAG_TOP_K": "1",
        }
        command = [str(program), "serve", "--host", "127.0.0.1", "--port", ADDRESS.split(":")[-1]]
        log = folder / "open-webui.log"
        with (
            log.open("w") as output,
            subprocess.Popen(
                command, cwd=folder, env=environment, stdout=output, stderr=output
            ) as webui,
        ):
            try:
                wait_for(webui)
                answer = ask_about_document(str(model))
            except RuntimeError as error:
                answer = str(error)
            finally:
                webui.terminate()
    return answer if answer == ANSWER else f"{answer}\n{log.read_text()[-6000:]}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tandem", type=Path, default=TANDEM)
    parser.add_argument("--environment", type=Path, default=TANDEM.parent / "open-webui")
    parser.add_argument("--folder", type=Path, help="with a tokenizer and template")
    parser.add_argument("--embedder", type=Path, help="a folder")
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    program = install(arguments.environment.resolve())
    smollm3 = arguments.folder or Path(snapshot_download(SMOLLM3, allow_patterns=SMOLLM3_FILES))
    embedder = arguments.embedder or Path(
        snapshot_download(EMBEDDER, allow_patterns=EMBEDDER_FILES)
    )
    isolate(arguments.isolated, "--folder", str(smollm3), "--embedder", str(embedder))
    with tempfile.TemporaryDirectory(prefix="tandem-") as folder:
        answer = check(program, arguments.tandem, smollm3, embedder, Path(folder))
    print(f"{'ok' if answer == ANSWER else 'FAILED'}: Open WebUI: {answer}")
    sys.exit(answer != ANSWER)


if __name__ == "__main__":
    main()
