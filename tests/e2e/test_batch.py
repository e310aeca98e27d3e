"""`tandem batch`. A server, asked through the `openai` client, gives the expected replies."""

import fcntl
import json
import subprocess
import time

import pytest
from openai.types.chat import ChatCompletion
from program import REPO, TANDEM, TINY_MODELS, serve, tandem

TINY = str(TINY_MODELS / "llama")
ENCODER = str(REPO / "tests/fixtures/encoders/bert")


def request(name, url="/v1/completions", **body):
    usual = {"model": TINY, "prompt": f"one {name}", "max_tokens": 6, "seed": 1}
    body = usual | body if url == "/v1/completions" else body
    return {"custom_id": name, "method": "POST", "url": url, "body": body}


@pytest.fixture
def files(tmp_path):
    return tmp_path / "in.jsonl", tmp_path / "out.jsonl"


def write(path, lines):
    texts = [line if isinstance(line, str) else json.dumps(line) for line in lines]
    path.write_text("".join(text + "\n" for text in texts))


def run(files, *flags):
    return tandem("batch", files[0], "--out", files[1], *flags)


def results(files):
    return [json.loads(line) for line in files[1].read_text().splitlines()]


def bodies(files):
    return {each["custom_id"]: each["response"]["body"] for each in results(files)}


def test_each_line_gets_what_a_server_would_give(files, tiny_server):
    chat = {
        "model": TINY,
        "messages": [{"role": "user", "content": "one"}],
        "max_tokens": 5,
        "seed": 2,
    }
    embed = {"model": ENCODER, "input": ["one", "two"], "encoding_format": "float"}
    lines = [
        request("a", n=2),
        request("b", "/v1/chat/completions", **chat),
        request("c", "/v1/embeddings", **embed),
    ]
    write(files[0], lines)
    assert run(files).returncode == 0
    got = bodies(files)
    client = tiny_server.client()
    expected = client.completions.create(**lines[0]["body"])
    assert [each["text"] for each in got["a"]["choices"]] == [
        each.text for each in expected.choices
    ]
    assert (
        ChatCompletion.model_validate(got["b"]).choices
        == client.chat.completions.create(**chat).choices
    )
    with serve(ENCODER) as server:
        assert got["c"]["data"] == server.post("/v1/embeddings", embed).json()["data"]
    for each in results(files):
        assert set(each) == {"id", "custom_id", "response", "error"}
        assert (each["response"]["status_code"], each["error"]) == (200, None)


def test_bad_lines_are_reported_and_a_mended_one_runs_alone(files):
    lines = [
        request("good"),
        '{"custom_id": "cut',
        request("good", prompt="again"),
        request("long", prompt="one " * 3000),
        request("stream", stream=True),
        request("lost", "/v1/nothing", model=TINY),
        {"custom_id": "empty", "url": "/v1/completions"},
        request("get") | {"method": "GET"},
        request("last"),
    ]
    write(files[0], lines)
    first = run(files)
    assert first.returncode == 2
    assert [f"line {number}:" in first.stderr for number in range(1, 10)] == [False] + [
        True
    ] * 7 + [False]
    faults = {
        each["error"]["line"]: each["error"]["message"] for each in results(files) if each["error"]
    }
    assert sorted(faults) == [2, 3, 7, 8]
    assert "that of line 1" in faults[3]
    answered = {each["custom_id"]: each["response"] for each in results(files) if each["response"]}
    statuses = {name: response["status_code"] for name, response in answered.items()}
    assert statuses == {"good": 200, "long": 400, "stream": 400, "lost": 404, "last": 200}

    write(files[0], [request("long"), lines[-1], lines[0]])
    assert run(files).returncode == 0
    assert [each["custom_id"] for each in results(files)][2:] == ["long"]
    assert bodies(files)["good"] == answered["good"]["body"]  # with its id, so it did not run again


def test_lines_with_a_wrong_model_fail_alone_in_every_run(files):
    wrong = [request(str(number), model=f"/lost/{number}") for number in range(40)]
    write(files[0], [*wrong, request("a"), request("b"), request("none", model="")])
    for _ in range(2):
        assert run(files).returncode == 2
        statuses = {
            each["custom_id"]: (each["response"] or {}).get("status_code")
            for each in results(files)
        }
        assert len(statuses) == len(results(files)) == 43
        assert {name for name, status in statuses.items() if status == 200} == {"a", "b"}


def test_kills_lose_and_double_nothing(files):
    names = [str(number) for number in range(300)]
    write(files[0], [request(name, max_tokens=30, ignore_eos=True) for name in names])
    files[1].touch()
    for _ in range(2):
        before = files[1].read_bytes().rpartition(b"\n")[0]
        command = [TANDEM, "batch", files[0], "--out", files[1], "--max-batch-size=1"]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            while files[1].stat().st_size < len(before) + 3000 and process.poll() is None:
                time.sleep(0.001)
            process.kill()
        files[1].write_bytes(files[1].read_bytes()[:-20])  # as a kill within a write would
        assert files[1].read_bytes().startswith(before)
    assert run(files).returncode == 0
    assert files[1].read_bytes().startswith(before)
    assert sorted(each["custom_id"] for each in results(files)) == sorted(names)
    resumed = bodies(files)
    files[1].unlink()
    run(files)
    assert all(resumed[name]["choices"] == body["choices"] for name, body in bodies(files).items())


def test_a_file_saved_again_on_windows_is_the_same_batch(files):
    lines = [request("é", model="gpt-4o"), request("b", model="gpt-4o")]
    write(files[0], lines)
    assert run(files, "-m", TINY).returncode == 0
    done = files[1].read_text()
    assert bodies(files)["é"]["model"] == TINY
    text = "\r\n\r\n".join(json.dumps(line, sort_keys=True, ensure_ascii=False) for line in lines)
    files[0].write_bytes(text.encode("utf-8-sig"))
    assert "2 have their results" in run(files, "--model", TINY).stderr
    assert files[1].read_text() == done
    files[0].write_bytes(text.encode("utf-16"))
    assert "Save it as UTF-8" in run(files).stderr


def test_a_file_that_is_not_this_batchs_stays_as_it_is(files):
    write(files[0], [request("a")])
    run(files)
    done = files[1].read_text()
    assert "from another model" in run(files, "--model", TINY_MODELS / "qwen3").stderr
    assert "other flags" in run(files, "--precision=bf16").stderr
    with files[1].open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert "another batch is writing" in run(files).stderr
    write(files[0], [request("a", prompt="another")])
    assert "another request" in run(files).stderr
    assert files[1].read_text() == done
    given = files[0].read_text()
    assert "not a result" in run((files[0], files[0])).stderr
    assert files[0].read_text() == given
    files[1].write_bytes(b"\0\0\0\x18ftypmp42")
    assert "not a result" in run(files).stderr
    files[0].write_text(json.dumps([request("a")], indent=2))
    assert "no line of" in run(files).stderr


@pytest.mark.parametrize(("rope", "warnings"), [([], 0), (["--rope-scaling=dynamic"], 1)])
def test_a_longer_context_resumes_and_warns_if_it_changes_replies(files, rope, warnings):
    flags = [*rope, "--rope-factor=2"]
    write(files[0], [request("short"), *(request(name, prompt=[9] * 1500) for name in "ab")])
    assert run(files, *flags, "--max-model-len=1024").returncode == 2
    again = run(files, *flags, "--max-model-len=2048")
    assert again.returncode == 0
    fingerprints = {body["system_fingerprint"] for body in bodies(files).values()}
    assert again.stderr.count("has changed since") == len(fingerprints) - 1 == warnings
    files[0].write_text(files[0].read_text() + json.dumps(request("later")))
    assert run(files, *flags, "--max-model-len=2048").stderr.count("has changed since") == warnings


def test_vllms_flags_name_the_files_and_a_result_may_lack_its_fingerprint(files):
    write(files[0], [request("a")])
    assert tandem("batch", "-i", files[0], "--output-file", files[1]).returncode == 0
    [result] = results(files)
    result["response"]["body"]["system_fingerprint"] = None
    write(files[1], [json.dumps(result, separators=(",", ":"))])
    write(files[0], [request("a"), request("b")])
    assert run(files, "--kv-cache-dtype", "auto").returncode == 0
    assert list(bodies(files)) == ["a", "b"]
