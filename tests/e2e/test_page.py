"""The chat page, in headless Chromium."""

import json
import platform
import re
import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright
from program import TINY_ADAPTERS, TINY_MODELS, serve

CHAT = "**/v1/chat/completions"
# The browser is to talk to the test's server only.
QUIET = ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]

# Puts a stream that the test feeds in the place of the next chat's reply.
HOLD_STREAM = """() => {
  const real = window.fetch;
  window.fetch = async (url, options) => {
    if (options.method !== "POST") return real(url, options);
    window.fetch = real;
    return new Response(new ReadableStream({start(stream) {
      window.feed = (bytes) => stream.enqueue(new Uint8Array(bytes));
      options.signal.onabort = () => stream.error(options.signal.reason);
    }}));
  };
}"""
OUTLINE = """(root) => {
  const outline = (node) => node.nodeType === Node.TEXT_NODE ? node.data
    : node.localName === "figcaption" ? ""
    : `${node.localName}(${[...node.childNodes].map(outline).join("")})`;
  return [...root.children].map(outline).join(" ");
}"""

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def context():
    with sync_playwright() as playwright:
        path = shutil.which("chromium")
        if not path and "UBUNTU_CODENAME" in platform.freedesktop_os_release():
            pytest.skip("Ubuntu has Chromium only as a snap, which the set-up does not install")
        assert path, "install Chromium: tools/setup.sh test"
        browser = playwright.chromium.launch(executable_path=path, args=QUIET)
        yield browser.new_context()
        browser.close()


@pytest.fixture
def blank(context):
    """A tab, in which no script may fail and nothing may run into the security policy."""
    page = context.new_page()
    faults = []
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda line: faults.extend(re.findall("Security Policy.*", line.text)))
    yield page
    page.unroute_all(behavior="ignoreErrors")
    page.close()
    assert not faults


@pytest.fixture
def page(blank, tiny_server):
    blank.goto(tiny_server.url)
    return blank


def event(drafted=False, **delta):
    choice = {"index": 0, "delta": delta, "drafted": drafted, "finish_reason": None}
    return f"data: {json.dumps({'choices': [choice]}, ensure_ascii=False)}\n\n"


def script(page, *events, end="data: [DONE]\n\n"):
    body = "".join(events) + end
    page.route(
        CHAT, lambda route: route.fulfill(body=body, content_type="text/event-stream"), times=1
    )


def finished(page):
    turn = page.locator(".turn").last
    expect(turn).to_have_attribute("aria-busy", "false")
    return turn


def send(page, text):
    """Returns the request's body."""
    page.fill("#message", text)
    with page.expect_request(CHAT) as request:
        page.press("#message", "Enter")
    return request.value.post_data_json


def answer_to(page, *events):
    script(page, *events)
    send(page, "Hi")
    return finished(page).locator(".answer")


def test_the_root_is_a_health_check_unless_html_is_asked_for(tiny_server):
    for accept, is_page in {
        None: False,
        "*/*": False,
        "application/json, text/htmlx": False,
        "text/html; q=0.0, */*": False,
        "text/html,application/xhtml+xml,*/*;q=0.8": True,
        "image/png , TEXT/HTML;level=1;q=0.5": True,
    }.items():
        reply = tiny_server.get("/", headers={"Accept": accept})
        assert (reply.status_code, reply.headers["Vary"]) == (200, "Accept")
        assert reply.text[:15] == ("<!doctype html>" if is_page else ""), accept
    assert reply.headers["Content-Security-Policy"].startswith("default-src 'none'; ")
    assert "unsafe" not in reply.headers["Content-Security-Policy"]


def test_a_real_chat_with_a_key_an_adapter_and_settings(blank):
    page = blank
    flags = ["--api-key", "secret", "--lora", f"tuned={TINY_ADAPTERS / 'llama' / 'all'}"]
    with serve(TINY_MODELS / "llama", *flags) as server:
        page.goto(server.url)
        expect(page.locator("#state")).to_have_text("Ready")
        expect(page.locator("#kv-detail")).to_have_text(re.compile(r"^0 of [\d,]+ tokens"))
        expect(page.locator("#key")).to_be_hidden()
        page.get_by_label("System prompt").fill("Be brief.")
        page.get_by_label("Adapter").select_option("tuned")
        page.get_by_label("Temperature").fill("0")
        page.get_by_label("Max tokens").fill("12")
        page.get_by_label("Let the model think").uncheck()
        assert send(page, "Hello") == {
            "messages": [
                {"role": "system", "content": "Be brief."},
                {"role": "user", "content": "Hello"},
            ],
            "model": "tuned",
            "temperature": 0,
            "max_tokens": 12,
            "chat_template_kwargs": {"enable_thinking": False},
            "stream": True,
            "stream_options": {"include_usage": True, "include_drafted": True},
        }
        for complaint, key in [("needs an API key", "wrong"), ("refused that API key", "secret")]:
            expect(page.get_by_role("alert")).to_contain_text(complaint)
            expect(page.locator("#key")).to_be_focused()
            page.keyboard.type(key + "\n")
        stats = r"token limit · First token in [\d.]+ m?s · ([\d.]+ tokens/s · )?12 tokens"
        expect(finished(page).locator(".stats")).to_contain_text(re.compile(stats))
        expect(page.locator("#key")).to_be_hidden()
        roles = [message["role"] for message in send(page, "More")["messages"]]
        assert roles == ["system", "user", "assistant", "user"]
        expect(finished(page).locator(".error")).to_be_hidden()
    send(page, "Anyone?")
    expect(finished(page)).to_contain_text(re.compile("Anyone.*cannot be reached"))


def test_streaming_stopping_and_regenerating_by_keyboard(page):
    def feed(text):
        data = list(text.encode())
        # The cut falls inside an event.
        page.evaluate("(parts) => parts.forEach(feed)", [data[:20], data[20:]])

    page.evaluate(HOLD_STREAM)
    expect(page.locator("#message")).to_be_focused()
    for key in ["a", "Shift+Enter", "b", "Enter"]:
        page.keyboard.press(key)
    expect(page.get_by_role("button", name="Stop")).to_be_visible()
    feed(": waiting\n\n" + event(content=None, reasoning_content="Let me see"))
    expect(page.get_by_text("Let me see")).to_be_visible()
    feed(event(content="```py\nx = 'é'"))
    expect(page.locator(".answer pre")).to_have_text("x = 'é'")
    expect(page.get_by_text("Let me see")).to_be_hidden()
    page.keyboard.press("Escape")
    expect(finished(page)).to_contain_text(re.compile("x = 'é'.*Stopped"))

    call = {"index": 0, "function": {"name": "add", "arguments": "{}"}}
    script(page, event(content="Again"), event(content=None, tool_calls=[call]))
    page.keyboard.press("Shift+Tab")
    expect(page.get_by_role("button", name="Regenerate")).to_be_focused()
    with page.expect_request(CHAT) as request:
        page.keyboard.press("Enter")
    assert request.value.post_data_json["messages"] == [{"role": "user", "content": "a\nb"}]
    expect(finished(page).locator(".answer")).to_have_text(re.compile(r"^AgainCalls add.*\{\}$"))
    for key in ["Tab", "Tab", "Space"]:
        page.keyboard.press(key)
    expect(page.get_by_label("Tint drafted tokens")).to_be_checked()


def test_markdown_and_its_tint(page):
    cases = {
        "# A *b* **c *d*** ~~e~~": "h2(A em(b) strong(c em(d)) del(e))",
        r"a_b_c 2*3*4 \*x\* `*y*` **open": "p(a_b_c 2*3*4 *x* code(*y*) **open)",
        "1. a\n   - b\n\n2. c\n   ```\n   d\n   ```": "ol(li(p(a)ul(li(p(b))))li(p(c)figure(pre(code(d)))))",  # noqa: E501
        "> a\n> b\n\n---": "blockquote(p(a\nb)) hr()",
        "a|b\n-|-:\n|c\\|d|`e`|": "div(table(thead(tr(th(a)th(b)))tbody(tr(td(c|d)td(code(e))))))",
        "````\n```\n  # a\n````": "figure(pre(code(```\n  # a)))",
    }
    answer = answer_to(page, event(content="\n\n".join(cases)))
    assert answer.evaluate(OUTLINE) == " ".join(cases.values())

    pieces = ["- **a", "b** c", "d\n\n```\ne", "f\n```\n|g", "|\n|-|\n|h", "i|"]
    answer = answer_to(page, *(event(i % 2 == 1, content=each) for i, each in enumerate(pieces)))
    assert answer.locator(".drafted").all_text_contents() == ["b", " c", "f", "g", "i"]
    drafted = answer.locator("strong .drafted")
    expect(drafted).to_have_css("background-color", "rgba(0, 0, 0, 0)")
    page.get_by_label("Tint drafted tokens").check()
    expect(drafted).not_to_have_css("background-color", "rgba(0, 0, 0, 0)")


def test_hostile_output_stays_text(page, tiny_server):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    inert = [
        "<script>document.title='x'</script><img src=x onerror=alert(1)><style>*{}</style>",
        "[a](javascript:alert(1)) [b](JaVaScRiPt:x) [c](data:text/html,x) [d](/metrics) &lt;",
    ]
    image = f"{tiny_server.url}/picture.png"
    text = "\n\n".join([*inert, f"![e]({image}) [f](mailto:a@b.test)", "```<b>\n</pre><i>\n```"])
    answer = answer_to(page, event(reasoning_content=inert[0]), event(content=text))
    assert answer.locator("p").all_text_contents() == [*inert, "e f"]
    links = answer.locator("a").evaluate_all("(links) => links.map((link) => link.href)")
    assert links == [image, "mailto:a@b.test"]
    assert page.locator("#turns :is(script, img, style, b, i)").count() == 0
    assert image not in requested and page.title() == "Tandem"

    deep = [">" * 5000, "- " * 5000 + "a", "*a " * 3000 + "b* " * 3000, "[" * 5000, "END"]
    expect(answer_to(page, event(content="\n\n".join(deep))).locator("p").last).to_have_text("END")


def test_errors_are_shown_and_lose_no_text(page):
    too_long = "word " * 400
    send(page, too_long)
    expect(page.get_by_role("alert")).to_contain_text(re.compile("tokens.*HTTP 400"))
    page.get_by_role("button", name="Edit").click()
    expect(page.locator("#message")).to_have_value(too_long)

    script(page, event(content="Half"), 'data: {"error": {"message": "it broke"}}\n\n')
    send(page, "One")
    expect(finished(page)).to_contain_text("OneReasoningHalfit broke")
    script(page, event(content="Part"), end="")
    page.get_by_role("button", name="Retry").click()
    expect(finished(page)).to_contain_text("PartThe connection was lost")
    page.get_by_label("Temperature").fill("7")
    page.get_by_role("button", name="Retry").click()
    expect(page.get_by_role("alert")).to_contain_text("Temperature: ")
    page.get_by_role("button", name="New chat").click()
    expect(page.locator(".turn")).to_have_count(0)


def test_chats_outlast_a_reload_and_keep_their_model(blank):
    page = blank
    names = [str(TINY_MODELS / name) for name in ("llama", "qwen2")]
    with serve(names[0], names[1]) as server:
        page.goto(server.url)
        expect(page.locator("#model option")).to_have_count(2)
        page.locator("#model").select_option(names[1])
        script(page, event(reasoning_content="Hm"), event(True, content="**Kept**"))
        assert send(page, "First")["model"] == names[1]
        finished(page)
        page.evaluate(HOLD_STREAM)
        page.fill("#message", "Second")
        page.press("#message", "Enter")
        page.evaluate("(bytes) => feed(bytes)", list(event(content="Half").encode()))
        expect(page.get_by_text("Half")).to_be_visible()

        page.reload()
        expect(page.locator(".answer strong .drafted")).to_have_text("Kept")
        expect(finished(page)).to_contain_text(re.compile("Second.*Half.*Stopped"))
        expect(page.locator("#model")).to_have_value(names[1])
        page.get_by_role("button", name="New chat").click()
        expect(page.locator(".turn")).to_have_count(0)
        page.locator("#chats").select_option(label="First")
        page.get_by_label("Max tokens").fill("2")
        contents = [message["content"] for message in send(page, "Third")["messages"]]
        assert contents == ["First", "**Kept**", "Second", "Half", "Third"]
        expect(finished(page).locator(".error")).to_be_hidden()
        page.get_by_role("button", name="Delete this chat").click()
        page.reload()
        expect(page.locator("#chats option")).to_have_text(["A new one"])


def test_the_panel_behind_a_prefix_on_a_narrow_dark_screen(blank, tiny_server):
    page = blank
    ranks = [
        {"host": "a", "first_layer": 0, "layers": 10},
        {"host": "b", "first_layer": 10, "layers": 20},
    ]
    scripted = {
        "/info": json.dumps(tiny_server.get("/info").json() | {"ranks": ranks}),
        "/metrics": 'tgi_queue_size 3\ntandem_draft_tokens_total{drafter="a"} 6\n'
        'tandem_draft_tokens_total{drafter="b"} 2\ntandem_draft_accepted_total{drafter="a"} 2\n',
    }
    strays = []

    def proxy(route):
        if not route.request.url.startswith(f"{tiny_server.url}/llm/"):
            strays.append(route.request.url)
            return route.abort()
        path = urlsplit(route.request.url).path.removeprefix("/llm")
        if path in scripted:
            return route.fulfill(body=scripted[path])
        return route.continue_(url=tiny_server.url + path)

    page.route("**", proxy)
    page.set_viewport_size({"width": 340, "height": 640})
    page.goto(f"{tiny_server.url}/llm/")
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 24, 28)")

    wide = "x" * 200
    answer_to(page, event(content=f"{wide}\n```\n{wide}\n```\n|{wide}|\n|-|"))
    for selector in ["html", "#scroller"]:
        assert page.locator(selector).evaluate("(node) => node.scrollWidth <= node.clientWidth")
    expect(page.locator("#side")).to_be_hidden()
    page.get_by_role("button", name="Settings").press("Enter")
    expect(page.locator("#queued")).to_be_visible()
    expect(page.locator("#queued")).to_have_text("3")
    expect(page.locator("#acceptance")).to_have_text("25.0%")
    expect(page.locator("#ranks li")).to_have_text(
        ["Rank 0 · alayers 0–9", "Rank 1 · blayers 10–29"]
    )
    page.keyboard.press("Escape")
    expect(page.locator("#message")).to_be_focused()
    assert not strays
