"""The Grafana dashboard asks only for what the server exports."""

import json
import re

from program import REPO, TINY_MODELS, serve

DASHBOARD = json.loads((REPO / "packaging" / "grafana-dashboard.json").read_text())
SELECTOR = re.compile(r"\b((?:tandem|tgi)_\w+)(?:\{(.*?)\})?")
LABEL = re.compile(r'(\w+)[=!]~?"')


def queries():
    """Each with its legend."""
    for variable in DASHBOARD["templating"]["list"]:
        if variable["type"] == "query":
            yield variable["query"], ""
    for panel in DASHBOARD["panels"]:
        for target in panel.get("targets", []):
            yield target["expr"], target["legendFormat"]


def test_every_metric_and_label_is_exported():
    # Only with several models is there a label `model`.
    with serve(TINY_MODELS / "llama", str(TINY_MODELS / "qwen3")) as server:
        assert server.post("/v1/completions", {"prompt": "a", "max_tokens": 2}).ok
        samples = re.findall(r"^(\w+)(\{.*\})? ", server.get("/metrics").text, re.MULTILINE)
    # Prometheus adds `instance` to what it scrapes.
    exported = {name: {"instance", *LABEL.findall(labels)} for name, labels in samples}

    checked = list(queries())
    assert len(checked) > 20
    for query, legend in checked:
        groups = re.findall(r"\bby \((.*?)\)", query) + re.findall(r", (\w+)\)$", query)
        shared = {*re.findall(r"\w+", " ".join(groups)), *re.findall(r"\{\{(\w+)\}\}", legend)}
        selectors = SELECTOR.findall(query)
        assert selectors, query
        for name, matchers in selectors:
            assert name in exported, query
            assert shared | set(LABEL.findall(matchers)) <= exported[name], query


def test_every_variable_is_defined():
    used = set(re.findall(r"\$\{?([a-z]\w*)", json.dumps(DASHBOARD)))
    assert used == {variable["name"] for variable in DASHBOARD["templating"]["list"]}
