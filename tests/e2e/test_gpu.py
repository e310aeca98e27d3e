"""`--device`, with an emulated GPU. The CPU gives the expected replies."""

import json
import os
import re
import subprocess

import pytest
from program import TANDEM, TINY_ADAPTERS, TINY_MODELS, launch, refusal, serve
from streams import LLAMA, decoding, greedy_and_sampled, long_llama, request, results

EMULATION = TANDEM.parent / "libemulated-cuda.so"
EXPERTS = TINY_MODELS / "qwen3_moe"
BODIES = greedy_and_sampled(20, 12)
VOCABULARY = 331


def emulated(**settings):
    named = {f"EMULATED_GPU_{name.upper()}": str(value) for name, value in settings.items()}
    return os.environ | {"TANDEM_CUDA_LIBRARY": str(EMULATION)} | named


def run(command, model, *flags, env=None):
    return subprocess.run(
        [TANDEM, command, model, *flags], env=env or emulated(), capture_output=True, text=True
    )


def plan(model, *flags):
    return json.loads(run("plan", model, "--json", *flags).stdout)


def on_the_cpu(model, bodies, *flags):
    with serve(model, "--device=cpu", "--speculate=off", *flags, env=emulated()) as server:
        assert server.get("/info").json()["gpu"] is None
        assert server.metrics()["tandem_device_info:cpu:"] == 1
        return results(server, bodies)


@pytest.mark.parametrize("family", ["qwen3_5", "deepseek_v3", "mistral"])
def test_each_device_goes_on_from_the_prefixes_that_the_other_has_stored(family, tmp_path):
    def ask(device, length, *flags):
        body = {
            "prompt": list(range(5, 5 + length)),
            "max_tokens": 4,
            "temperature": 0,
            "logprobs": 2,
        }
        with serve(TINY_MODELS / family, f"--device={device}", *flags, env=emulated()) as server:
            reply = server.post("/v1/completions", body).json()
        return reply["usage"]["prompt_tokens_details"]["cached_tokens"], reply["choices"]

    folder = f"--prefix-cache-dir={tmp_path}"
    assert ask("cpu", 20, folder)[0] == 0
    assert ask("cuda", 36, folder)[0] == 16
    assert ask("cpu", 52, folder) == (32, ask("cpu", 52)[1])


def test_auto_takes_the_gpu_and_replies_as_the_cpu_does():
    model, adapter = TINY_MODELS / "llama", f"--lora=a={TINY_ADAPTERS / 'llama/all'}"
    bodies = [*BODIES, request(9, 8, model="a"), request(5, 9, guided_regex="[a-f]{30}")]
    bodies[-1].pop("ignore_eos")
    with serve(model, adapter, "--speculate=off", env=emulated()) as server:
        assert results(server, bodies) == on_the_cpu(model, bodies, adapter)
        info, metrics = server.get("/info").json(), server.metrics()
        assert "device: cuda:0, emulated GPU" in server.log
    assert (info["device"], info["gpu"]["name"]) == ("cuda:0", "emulated GPU")
    assert metrics["tandem_device_info:cuda:0:emulated GPU"] == 1
    assert metrics["tandem_gpu_layers"] == info["gpu"]["layers"] > 0
    assert metrics["tandem_gpu_memory_bytes"] == info["gpu"]["memory_bytes"] > 0


def test_a_greedy_request_replays_graphs_and_fetches_only_its_tokens():
    with serve(LLAMA, "--device=cuda", "--speculate=off", env=emulated()) as server:

        def cost(**options):
            before = server.metrics()
            results(server, [request(3, 12, logprobs=None, **options)])
            return {name: value - before.get(name, 0) for name, value in server.metrics().items()}

        greedy, sampled = cost(), cost(temperature=1)
    assert greedy["tandem_gpu_fetched_bytes_total"] == 12 * 4
    # A step is two batches. The prompt's and the first two of decoding are not yet graphs.
    assert greedy["tandem_gpu_batches_total:launches"] == 2 * 3
    assert greedy["tandem_gpu_batches_total:graph"] == 2 * 9
    assert sampled["tandem_gpu_fetched_bytes_total"] == 12 * 4 * (VOCABULARY + 1)


@pytest.mark.parametrize(
    ("model", "left"), [(LLAMA, "the last 1 of 8 layers"), (EXPERTS, "the experts of 1 layer")]
)
def test_what_does_not_fit_stays_on_the_cpu(model, left):
    """The GPU gets a little less than the whole model needs."""
    flags = ["--device=cuda", "--kv-cache-tokens=256", "--max-batch-prefill-tokens=64"]
    whole = plan(model, *flags)["gpu"]
    flags.append(f"--gpu-memory-gib={(whole['memory_bytes'] - 1) / 2**30:.12f}")
    assert re.search(f"device .* so the CPU keeps {left}", run("plan", model, *flags).stdout)
    with serve(model, *flags, "--speculate=off", env=emulated()) as server:
        assert results(server, BODIES) == on_the_cpu(model, BODIES)
        assert server.get("/info").json()["gpu"] == plan(model, *flags)["gpu"] != whole


def test_bench_names_the_gpu():
    sizes = ["--prompt-tokens=4", "--output-tokens=2", "--streams=1", "--repeats=1"]
    report = json.loads(run("bench", TINY_MODELS / "llama", "--json", *sizes).stdout)
    assert (report["device"], report["gpu"]["name"]) == ("cuda:0", "emulated GPU")
    assert report["decode_tokens_per_second"] > 0


def check_that_auto_takes_the_cpu_and_cuda_refuses(env, cause):
    with serve(LLAMA, env=env) as server:
        assert re.search(f"warn.*{cause}", server.log)
        assert server.get("/info").json()["device"] == "cpu"
        assert results(server, BODIES[:1])[0][1] == 12
    assert re.search(f"{cause}.*--device cpu", refusal(LLAMA, "--device=cuda", env=env))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"architecture": 75}, "too old: Tandem needs Ampere"),
        ({"mib": 200}, "first layer need .* is available there"),
        ({"mib": 1}, "the GPU is out of memory"),
        ({"fault_file": "/"}, "the GPU failed"),
    ],
)
def test_a_gpu_that_cannot_serve(settings, cause):
    check_that_auto_takes_the_cpu_and_cuda_refuses(emulated(**settings), cause)


def test_a_kernel_that_goes_wrong_fails_the_check_at_start_up():
    check_that_auto_takes_the_cpu_and_cuda_refuses(
        emulated(skips=1), "does not give the CPU's bits"
    )


@pytest.mark.parametrize(
    ("status", "gpus", "cause"),
    [(100, 0, "there is no GPU 0"), (803, 0, "does not start"), (0, 1, "driver is too old")],
)
def test_a_driver_that_cannot_serve(status, gpus, cause, tmp_path):
    if gpus > 0 and not (TANDEM.parent / "libtandem-cuda.so").exists():
        cause = "built without CUDA"
    source = f"""
        int cuInit(unsigned flags) {{ return {status}; }}
        int cuDeviceGetCount(int* count) {{ *count = {gpus}; return 0; }}
        int cuDriverGetVersion(int* version) {{ *version = 11040; return 0; }}
    """
    build = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libcuda.so.1"]
    subprocess.run(build, input=source, text=True, check=True)
    env = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
    check_that_auto_takes_the_cpu_and_cuda_refuses(env, cause)


def test_without_a_gpu_cuda_refuses():
    env = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    assert re.search("there is no (NVIDIA driver|GPU 0)", refusal(LLAMA, "--device=cuda", env=env))
    assert "there is no GPU 3" in refusal(LLAMA, "--device=cuda:3", env=emulated())


def test_a_fault_ends_open_requests_and_the_server_but_sends_no_wrong_token(tmp_path):
    model, fault = long_llama(tmp_path), tmp_path / "fault"
    with launch(
        model, "--device=cuda", "--speculate=off", env=emulated(fault_file=fault)
    ) as server:
        [stream] = decoding(server, [request(5, 4000)])
        fault.touch()
        assert "the GPU failed" in stream.last_event()["error"]["message"]
        assert server.process.wait(timeout=60) == 1
    sent = [event["choices"][0]["logprobs"] for event in stream.events[:-1]]
    [(expected, _)] = on_the_cpu(model, [request(5, len(sent) + 8)])
    assert sent == [choice["logprobs"] for choice in expected[: len(sent)]]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        *(
            (f"--device={name}", "auto, cpu, cuda")
            for name in ("gpu", "cuda:", "cuda:-1", "cuda:1x", "cpu,")
        ),
        *((f"--gpu-memory-gib={size}", "above 0") for size in ("0", "nan", "1e30")),
        ("--device=cuda,cpu,cpu --pipeline=2", "names 3 devices for 2 rank"),
        ("--device=cuda,cpu", "names 2 devices for 1 rank"),
    ],
)
def test_bad_flags(flags, message):
    refused = run("plan", LLAMA, *flags.split())
    assert refused.returncode > 0 and message in refused.stderr
