"""Other servers' flags, suggestions, completions and the manual page."""

import json
import re
import subprocess

import pytest
from program import REPO, TANDEM, TINY_ADAPTERS, TINY_MODELS, serve, tandem
from tandem._flags import NEEDLESS, RENAMED, USUAL_VALUES

TINY = str(TINY_MODELS / "llama")


def plan(*flags):
    result = tandem("plan", "--json", *flags)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_a_command_line_of_vllms_works():
    adapter = TINY_ADAPTERS / "llama/all"
    flags = f"""--lora-modules one={adapter} two={adapter} --max-model-len 0.5K --max_num_seqs=4
        -tp 1 --dtype auto --kv-cache-dtype auto --seed 0 --enable-auto-tool-choice --enable-lora
        --data-parallel-size 1 --generation-config auto --distributed-executor-backend mp
        --tool-call-parser hermes --enable-prefix-caching --gpu-memory-utilization 0.9
        --allowed-origins ["http://a.test","http://b.test"] --model {TINY}"""
    with serve(None, *flags.split()) as server:
        models = server.get("/v1/models").json()["data"]
        assert [(each["id"], each["max_model_len"]) for each in models] == [
            (name, 512) for name in (TINY, "one", "two")
        ]
        reply = server.get("/info", headers={"Origin": "http://b.test"})
        assert reply.headers["Access-Control-Allow-Origin"] == "http://b.test"
        for flag in ("--enable-auto-tool-choice", "--tool-call-parser", "--enable-prefix-caching"):
            assert server.log.count(f"{flag} has no effect") == 1


def test_a_command_line_of_llama_cpps_works(tiny_server):
    flags = "--alias tiny,other -c 300 -t 1 -np -1 -ngl 99 --jinja -fa --temp 0.5 --top-k 3 -fa on"
    with serve(None, *flags.split(), "-m", TINY) as server:
        models = server.get("/v1/models").json()["data"]
        assert [(each["id"], each["max_model_len"]) for each in models] == [
            (name, 300) for name in (TINY, "tiny", "other")
        ]
        assert "1 thread(s)" in server.log
        assert server.log.count("--jinja has no effect") == 1

        def complete(at, **sampling):
            return at.post("/v1/completions", {"prompt": "one", "seed": 1, **sampling}).json()

        usual = complete(server)
        assert usual["choices"] == complete(tiny_server, temperature=0.5, top_k=3)["choices"]
        own = {"temperature": 1, "top_k": 0}
        assert (
            usual["choices"]
            != complete(server, **own)["choices"]
            == complete(tiny_server, **own)["choices"]
        )
        assert usual["system_fingerprint"] != complete(tiny_server)["system_fingerprint"]


def test_values_keep_their_meaning():
    assert plan("-hf", TINY, "-c", "1k")["max_total_tokens"] == 1000
    shown = plan("-c", "0", "-ctk", "q8_0", "-ctv", "q8_0", "--", TINY)
    assert (shown["max_total_tokens"], shown["kv_cache_type"]) == (1024, "int8")
    brief = ["--json", "--repeats=1", "--prompt-tokens=8", "--output-tokens=4"]
    assert json.loads(tandem("bench", TINY, "--max-num-seqs", "3", *brief).stdout)["streams"] == 3
    assert plan("--threads", "-1", "-ngl", "0", "--device", "cpu", TINY)["device"] == "cpu"
    with serve(None, "--served-model-name", "a", "b", "--jinja", TINY) as server:
        assert [each["id"] for each in server.get("/v1/models").json()["data"]] == [TINY, "a", "b"]
    # A value that looks like a flag stays a value.
    assert (
        tandem("chat", TINY, "--system", "--jinja", "-n", "1", stdin="a").stderr.count("--jinja")
        == 0
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("serve --max-modle-len 3", "Did you mean --max-model-len?"),
        ("serve --threds=3", "Did you mean --threads?"),
        ("serve --tensor-par 2", "Did you mean --tensor-parallel?"),
        ("serve -threads 2", "Did you mean --threads?"),
        ("serve -precision int4", "Did you mean --precision?"),
        ("serve --zzz", "has no flag --zzz. See --help"),
        ("serve -p99999", "--port: Value 99999"),
        ("srve", "Did you mean serve?"),
        ("run", "Did you mean chat?"),
        ("-m model", "a command comes first"),
        ("serve -c many", "You gave it as -c"),
        ("serve -c", "-c needs a value"),
        ("serve -m a -hf b", "a second time"),
        ("serve -ctk q8_0 -ctv f16", "Give them one value"),
        ("serve -ctk q4_0", "q4_0 is not supported"),
        ("serve --jinja=false", "takes no value"),
        ("serve --mmproj file", "text only"),
        ("serve --num-shard 2 -tp 4", "Give them one value"),
        ("serve --num-shard 4 --tensor-split 1,1", "has 2 numbers"),
        ("chat -i file", "has no flag -i"),
        ("serve -dp 2", "-dp 2 is not supported. Start several servers"),
        ("serve --generation-config vllm", "--temperature"),
        ("serve --top-p 2", "from 0.001 to 1"),
        ("chat --alias a", "`tandem chat` does not take"),
    ],
)
def test_what_cannot_be_followed_is_named(arguments, message):
    result = tandem(*arguments.split())
    assert result.returncode == 1
    assert message in result.stderr


@pytest.mark.parametrize(
    ("arguments", "variables"),
    [
        ("MODEL --api-key one secret", {}),
        ("MODEL --api-key=one secret", {}),
        ("--api-key one secret MODEL", {}),
        ("--api-key one secret -- MODEL", {}),
        ("--api-key one secret --model MODEL", {}),
        ("--model-id MODEL --api-key one secret", {}),
        ("--models-dir MODEL --api-key one secret", {}),
        ("--api-key one secret", {"MODEL_ID": TINY}),
    ],
)
def test_a_second_key_is_not_taken_for_a_further_model(arguments, variables):
    words = arguments.replace("MODEL", TINY).split()
    result = tandem("serve", *words, env={"HF_HUB_OFFLINE": "1", **variables}, timeout=60)
    assert result.returncode == 1
    assert "Repeat --api-key" in result.stderr and "secret" not in result.stderr


def test_the_only_model_may_follow_a_key():
    with serve(None, "--api-key", "one", "--api-key", "two", TINY) as server:
        for key in ("one", "two"):
            headers = {"Authorization": f"Bearer {key}"}
            assert server.post("/v1/completions", {"prompt": "a"}, headers=headers).ok


def test_the_command_takes_what_the_python_package_takes_of_vllms():
    def takes(*flag):
        return tandem("serve", *flag, "--help").returncode == 0  # which comes after the checks

    given = [(name, value) for name, values in USUAL_VALUES.items() for value in values]
    given += (dict.fromkeys(RENAMED, 1) | {"quantization": "awq"}).items()
    refused = {name for name, value in given if not takes(f"--{name}={value}")}
    refused |= {name for name in NEEDLESS if not takes(f"--{name}=1") and not takes(f"--{name}")}
    assert refused == {"skip_tokenizer_init", "use_tqdm_on_load"}  # which suit no server


def test_the_version_has_the_commit_and_the_back_ends():
    first, *rest = tandem("--version").stdout.splitlines()
    facts = dict(line.split(maxsplit=1) for line in rest)
    assert re.fullmatch(r"tandem \d+\.\d+\.\d+", first)
    if (REPO / ".git").exists():
        commit = facts["commit"].removesuffix("-dirty")
        subprocess.run(
            ["git", "-C", REPO, "rev-parse", "--verify", commit + "^{commit}"], check=True
        )
    assert "scalar" in facts["cpu"]
    assert facts["cuda"].startswith("built") == TANDEM.with_name("libtandem-cuda.so").exists()
    assert facts["ranks"] == "built; Open MPI is installed"


def flags_in_help(command):
    shown = re.findall(
        r"^ {2,10}(?:-\w, *)?(--[\w,-]+)", tandem(command, "--help").stdout, re.MULTILINE
    )
    return {names.rstrip(",").split(",")[-1] for names in shown}


def test_bash_completes_commands_flags_choices_and_models():
    def complete(line):
        words = re.findall(r"[:=]|[^ :=]+| $", line)  # as bash cuts them
        script = f"""source <("$0" completions bash); tandem() {{ echo a/b:Q4_K_M a/b:Q8_0; }}
            COMP_LINE='tandem {line}' COMP_POINT=999 COMP_WORDS=(tandem "$@") COMP_CWORD=$#
            _tandem tandem "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo ${{COMPREPLY[@]}}"""
        command = ["bash", "-c", script, TANDEM, *map(str.strip, words)]
        return set(subprocess.check_output(command, text=True).split())

    assert complete("b") == {"batch", "bench"}
    assert complete("serve --") == flags_in_help("serve") >= {"--port", "--tls-cert"}
    assert complete("chat --precision i") == complete("chat --precision=i") == {"int8", "int4"}
    assert complete("cache c") == {"clear"}
    assert complete("rm a/") == {"a/b:Q4_K_M", "a/b:Q8_0"}
    assert complete("rm a/b:") == complete("rm a/b:Q") == {"Q4_K_M", "Q8_0"}
    assert complete("serve --chat-template ") == set()  # which leaves it to file names


@pytest.mark.parametrize(
    ("command", "spelling"),
    [("man", "\\-\\-{}"), ("completions zsh", "*--{}"), ("completions fish", " -l {} ")],
)
def test_every_flag_is_in_the_page_and_the_scripts(command, spelling):
    text = tandem(*command.split()).stdout
    for flag in (flags_in_help("serve") | flags_in_help("bench")) - {"--help"}:
        assert (
            spelling.format(flag[2:].replace("-", "\\-") if command == "man" else flag[2:]) in text
        )
    assert "trace-model" not in text
