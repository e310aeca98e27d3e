"""HTTPS, with Python's ssl module and the `openai` client at the other end."""

import shutil
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
import requests
from program import TINY_MODELS, refusal, serve

TINY = TINY_MODELS / "llama"
BODY = {"model": str(TINY), "prompt": "one two", "max_tokens": 40, "temperature": 0}


def make_identity(folder, name, *key_flags):
    cert, key = folder / f"{name}.crt", folder / f"{name}.key"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key]
    subprocess.run(
        [*command.split(), *(key_flags or ["-nodes"]), *names], check=True, capture_output=True
    )
    return cert, key


@pytest.fixture(scope="module")
def identity(tmp_path_factory):
    return make_identity(tmp_path_factory.mktemp("tls"), "first")


@pytest.fixture(scope="module")
def server(identity):
    with serve(TINY, "--tls-cert", identity[0], "--tls-key", identity[1]) as started:
        yield started


def connect(server, cert, version=ssl.TLSVersion.TLSv1_3):
    context = ssl.create_default_context(cafile=cert)
    context.maximum_version = version
    plain = socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2])), timeout=60)
    return context.wrap_socket(plain, server_hostname="127.0.0.1", suppress_ragged_eofs=False)


def test_a_client_gets_what_it_would_without_tls(server, identity, tiny_server):
    expected = tiny_server.client().completions.create(**BODY).choices[0].text
    transport = openai.DefaultHttpxClient(verify=ssl.create_default_context(cafile=identity[0]))
    client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused", http_client=transport)

    def stream(_):
        return "".join(
            chunk.choices[0].text for chunk in client.completions.create(**BODY, stream=True)
        )

    assert server.url.startswith("https://")
    assert set(ThreadPoolExecutor(4).map(stream, range(8))) == {expected}
    assert client.completions.create(**BODY, user="x" * 1_000_000).choices[0].text == expected


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_replies_that_fill_the_socket_arrive_whole_and_end_with_a_goodbye(
    server, identity, version
):
    page = server.get("/openapi.json", verify=identity[0]).content
    count = 8_000_000 // len(page)
    with connect(server, identity[0], version) as client:
        client.sendall(
            b"GET /openapi.json HTTP/1.1\r\n\r\n" * count + b"GET /live HTTP/1.0\r\n\r\n"
        )
        assert server.get("/live", verify=identity[0]).ok
        assert client.makefile("rb").read().count(b"\r\n\r\n" + page + b"HTTP/1.1 200") == count


def test_other_clients_learn_what_is_wrong(server, identity):
    plain = requests.get(server.url.replace("https", "http") + "/health", timeout=60)
    assert (plain.status_code, "Use https://" in plain.text) == (400, True)
    with pytest.raises(requests.exceptions.SSLError):
        server.get("/health")
    server.wait_for_log("TLS has failed: .*unknown ca")
    assert server.get("/health", verify=identity[0]).ok


def test_a_renewed_certificate_is_taken_once_its_key_is_there(tmp_path):
    old, new = make_identity(tmp_path, "old"), make_identity(tmp_path, "new")
    cert, key = shutil.copy(old[0], tmp_path / "cert"), shutil.copy(old[1], tmp_path / "key")
    with serve(TINY, "--ssl-certfile", cert, "--ssl-keyfile", key) as server:
        shutil.copy(new[0], tmp_path / "next").rename(cert)
        connect(server, old[0]).close()
        shutil.copy(new[1], tmp_path / "next").rename(key)
        connect(server, new[0]).close()


def test_one_file_may_hold_both_as_windows_saves_it(tmp_path, identity):
    both = tmp_path / "both.pem"
    both.write_text("".join(part.read_text() for part in identity), "utf-8-sig", newline="\r\n")
    with serve(TINY, "--tls-cert", both) as server:
        connect(server, identity[0]).unwrap().close()  # which waits for the goodbye


def test_files_that_cannot_serve_are_named(tmp_path, identity):
    cert, key = identity
    other = make_identity(tmp_path, "other")
    locked = make_identity(tmp_path, "locked", "-passout", "pass:secret")
    assert "is not the key of" in refusal(TINY, "--tls-cert", cert, "--tls-key", other[1])
    assert "without a passphrase" in refusal(TINY, "--tls-cert", locked[0], "--tls-key", locked[1])
    assert "as --tls-cert" in refusal(TINY, "--tls-cert", key, "--tls-key", key)
    assert "--tls-key requires --tls-cert" in refusal(TINY, "--tls-key", key)
