"""Only text is served, so every wire format refuses an image, a sound or a file by its field."""

import pytest

URL = "data:image/png;base64,AA=="
SOURCE = {"type": "base64", "media_type": "image/png", "data": "AA=="}
SOUND = {"type": "input_audio", "input_audio": {"data": "AA==", "format": "wav"}}
OPENAI_PARTS = [
    {"type": "image_url", "image_url": {"url": URL}},
    {"type": "video_url", "video_url": {"url": URL}},
    {"type": "file", "file": {"file_data": URL}},
    SOUND,
]
PARTS = {
    "/v1/chat/completions": OPENAI_PARTS,
    "/chat_tokenize": OPENAI_PARTS,
    "/v1/responses": [{"type": "input_image", "image_url": URL}, {"type": "input_file"}, SOUND],
    "/v1/messages": [{"type": "image", "source": SOURCE}, {"type": "document", "source": SOURCE}],
    "/v1/messages/count_tokens": [{"type": "image", "source": SOURCE}],
}


def refusal(server, path, body):
    reply = server.post(path, {"model": "tiny", "max_tokens": 1} | body)
    assert reply.status_code in (400, 422), reply.text
    return reply.text


@pytest.mark.parametrize("path", PARTS)
def test_a_part_is_refused_by_its_type(tiny_server, path):
    key = "input" if path == "/v1/responses" else "messages"
    for part in PARTS[path]:
        content = [{"type": "text", "text": "What is this?"}, part]
        message = refusal(tiny_server, path, {key: [{"role": "user", "content": content}]})
        assert f"{key}[0].content[1]" in message and f"'{part['type']}'" in message


@pytest.mark.parametrize("path", ["/api/chat", "/v1/chat/completions"])
def test_images_beside_a_message_are_refused(tiny_server, path):
    messages = [{"role": "user", "content": "What is this?", "images": ["AA=="]}]
    assert "messages[0].images" in refusal(tiny_server, path, {"messages": messages})


def test_images_beside_a_prompt_are_refused(tiny_server):
    assert "'images'" in refusal(tiny_server, "/api/generate", {"prompt": "Hi", "images": ["AA=="]})
