"""Small chat templates that write turns as each family's published one does."""

TOOLS = "{% if tools %}{{ tools|tojson }}{% endif %}"
CALLS = "{% for c in m.tool_calls or [] %}{% set f = c.function %}"
TEXT = "{{ m.content or '' }}"
ARGUMENTS = "{{ f.arguments|tojson }}"


def turns(assistant, other):
    return (
        f"{{% for m in messages %}}{{% if m.role == 'assistant' %}}{assistant}"
        f"{{% else %}}{other}{{% endif %}}{{% endfor %}}"
    )


def thought(before, after):
    return (
        f"{{% if m.reasoning_content %}}{{{{ {before!r} ~ m.reasoning_content ~ {after!r} }}}}"
        "{% endif %}"
    )


def prompt(text):
    return f"{{% if add_generation_prompt %}}{text}{{% endif %}}"


# It shows one call, and no text beside it. It needs each tool's description.
HARMONY = (
    "<|start|>system<|message|>Reasoning: {{ reasoning_effort or 'medium' }}"
    "{% for t in tools or [] %}{{ ' ' + t.function.description + t.function.name }}{% endfor %}"
    "<|end|>{% set last = namespace(name=none) %}"
    + turns(
        "{% if not messages[loop.index:]|selectattr('role', 'eq', 'assistant')"
        "|rejectattr('tool_calls')|list and (m.tool_calls or loop.last) %}"
        + thought("<|start|>assistant<|channel|>analysis<|message|>", "<|end|>")
        + "{% endif %}{% if m.tool_calls %}{% set f = m.tool_calls[0].function %}"
        "{% set last.name = f.name %}<|start|>assistant to=functions.{{ f.name }}"
        f"<|channel|>commentary json<|message|>{ARGUMENTS}<|call|>"
        "{% else %}<|start|>assistant<|channel|>final<|message|>{{ m.content }}"
        "{{ '<|return|>' if loop.last else '<|end|>' }}{% endif %}",
        "<|start|>{{ 'functions.' ~ last.name if m.role == 'tool' else m.role }}<|message|>"
        "{{ m.content }}<|end|>",
    )
    + prompt("<|start|>assistant")
)

GEMMA4 = (
    "{% macro value(v) %}{% if v is string %}<|\"|>{{ v }}<|\"|>{% elif v is mapping %}{{ '{' }}"
    "{% for k, w in v|items %}{{ k }}:{{ value(w) }}{{ ',' if not loop.last }}{% endfor %}}"
    "{% elif v is sequence %}[{% for w in v %}{{ value(w) }}{{ ',' if not loop.last }}{% endfor %}]"
    "{% else %}{{ v|tojson }}{% endif %}{% endmacro %}"
    + TOOLS
    + turns(
        "{% if loop.first or loop.previtem.role != 'tool' %}<|turn>model\n{% endif %}"
        + thought("<|channel>thought\n", "\n<channel|>")
        + CALLS
        + "<|tool_call>call:{{ f.name }}{{ value(f.arguments) }}<tool_call|>{% endfor %}"
        + TEXT
        + "{{ '<|tool_response>' if m.tool_calls else '<turn|>' }}",
        "{% if m.role == 'tool' %}{{ m.content }}<tool_response|>"
        "{% else %}<|turn>{{ m.role }}\n{{ m.content }}<turn|>{% endif %}",
    )
    + prompt(
        "{% if messages[-1].role != 'tool' %}<|turn>model\n"
        "{{ '<|channel>thought\n<channel|>' if not enable_thinking }}{% endif %}"
    )
)

INKLING = TOOLS + turns(
    thought("<|message_model|><|content_thinking|>", "<|end_message|>")
    + "{% if m.content %}<|message_model|><|content_text|>{{ m.content }}<|end_message|>{% endif %}"
    + CALLS
    + '<|message_model|>{{ f.name }}<|content_invoke_tool_json|>{"name":"{{ f.name }}","args":'
    "{{ f.arguments|tojson(separators=(',', ':')) }}}<|end_message|>{% endfor %}"
    "<|content_model_end_sampling|>",
    "<|message_{{ m.role }}|><|content_text|>{{ m.content }}<|end_message|>",
)

# Only a call's id shows its name.
KIMI = (
    TOOLS
    + turns(
        "<|im_assistant|><think>{{ m.reasoning_content }}</think>"
        + TEXT
        + "{% if m.tool_calls %}<|tool_calls_section_begin|>"
        + CALLS
        + f"<|tool_call_begin|>{{{{ c.id }}}}<|tool_call_argument_begin|>{ARGUMENTS}"
        "<|tool_call_end|>{% endfor %}<|tool_calls_section_end|>{% endif %}</s>",
        "<|im_user|>{{ '## Return of ' ~ m.tool_call_id ~ '\n' if m.role == 'tool' }}"
        "{{ m.content }}</s>",
    )
    + prompt("<|im_assistant|>")
)

DSML = (
    TOOLS
    + turns(
        "<｜Assistant｜><think>{{ m.reasoning_content }}</think>"
        + TEXT
        + "{% if m.tool_calls %}{{ '\n\n' }}<｜DSML｜function_calls>\n"
        + CALLS
        + '<｜DSML｜invoke name="{{ f.name }}">\n{% for k, v in f.arguments|items %}'
        '<｜DSML｜parameter name="{{ k }}" string="{{ (v is string)|tojson }}">'
        "{{ v if v is string else v|tojson }}</｜DSML｜parameter>\n{% endfor %}"
        "</｜DSML｜invoke>\n{% endfor %}</｜DSML｜function_calls>{% endif %}</s>",
        "<｜User｜>{{ m.content }}",
    )
    + prompt("<｜Assistant｜><think>")
)


def glm(gap, opening):
    return (
        TOOLS
        + turns(
            "<|assistant|>"
            + thought(f"{gap}<think>", "</think>")
            + f"{{{{ {gap!r} ~ m.content if m.content }}}}"
            + CALLS
            + f"{{{{ {gap!r} }}}}<tool_call>{{{{ f.name }}}}{gap}"
            f"{{% for k, v in f.arguments|items %}}<arg_key>{{{{ k }}}}</arg_key>{gap}<arg_value>"
            f"{{{{ v if v is string else v|tojson }}}}</arg_value>{gap}{{% endfor %}}</tool_call>"
            "{% endfor %}",
            "{{ '<|observation|>' if m.role == 'tool' else '<|user|>' }}{{ m.content }}",
        )
        + prompt(f"<|assistant|>{opening}")
    )


def mistral(call_id):
    """Earlier reasoning is a part of the content."""
    return TOOLS + turns(
        "{% if m.content is string or not m.content %}" + TEXT + "{% else %}"
        "{% for p in m.content %}{{ p.text or '[THINK]' ~ p.thinking ~ '[/THINK]' }}{% endfor %}"
        f"{{% endif %}}{CALLS}[TOOL_CALLS]{{{{ f.name }}}}{call_id}[ARGS]{ARGUMENTS}"
        "{% endfor %}</s>",
        "[INST]{{ m.content }}[/INST]",
    )


PHI4 = (
    "{% for m in messages %}{{ '<|' + m.role + '|>' + m.content }}"
    "{% if m.tools %}<|tool|>{{ m.tools }}<|/tool|>{% endif %}<|end|>{% endfor %}"
) + prompt("<|assistant|>")

# These write calls.
TEMPLATES = {
    "harmony": HARMONY,
    "gemma4": GEMMA4,
    "inkling": INKLING,
    "kimi": KIMI,
    "dsml": DSML,
    "glm-4.6": glm("\n", ""),
    "glm-4.7": glm("", "<think>"),
    "mistral": mistral(""),
    "mistral-ids": mistral("[CALL_ID]{{ c.id }}"),
}
