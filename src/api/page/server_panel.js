// The live figures, from routes that need no key.

import { ApiError, get } from "./api.js";
import { byId, element, setText, updateChildren } from "./dom.js";
import { chosenModel, offerModels } from "./settings.js";

/** @typedef {{host: string, first_layer: number, layers: number}} Rank */

const PERIOD_MS = 1000;

/** @param {number} number */
const count = (number) => number.toLocaleString("en");

/** Each series of Prometheus's text, summed over its labels.
 * @param {string} text */
function parseMetrics(text) {
  /** @type {Map<string, number>} */
  const sums = new Map();
  for (const [, name, value] of text.matchAll(/^(\w+)(?:\{.*\})? (\S+)$/gm)) {
    sums.set(name, (sums.get(name) ?? 0) + Number(value));
  }
  return (/** @type {string} */ name) => sums.get(name) ?? 0;
}

/** @param {string} id
 * @param {number} part
 * @param {number} whole
 * @param {string} unit */
function showGauge(id, part, whole, unit) {
  byId(`${id}-bar`, HTMLProgressElement).value = whole ? part / whole : 0;
  setText(id, whole ? `${((100 * part) / whole).toFixed(1)}%` : "–");
  setText(`${id}-detail`, whole ? `${count(part)} of ${count(whole)} ${unit}` : "None so far");
}

/** @param {string} text */
function showMetrics(text) {
  const metric = parseMetrics(text);
  setText("running", count(metric("tgi_batch_current_size")));
  setText("queued", count(metric("tgi_queue_size")));
  showGauge("kv", metric("tandem_kv_cache_used_tokens"), metric("tandem_kv_cache_capacity_tokens"), "tokens");
  showGauge("acceptance", metric("tandem_draft_accepted_total"), metric("tandem_draft_tokens_total"), "drafted tokens");
}

/** @param {Rank[]} ranks */
function showRanks(ranks) {
  const total = Math.max(...ranks.map((rank) => rank.first_layer + rank.layers));
  const severalHosts = ranks.some((rank) => rank.host !== ranks[0].host);
  const rows = ranks.map(({ host, first_layer: first, layers }, i) => {
    const share = element("div");
    share.style.marginLeft = `${(100 * first) / total}%`;
    share.style.width = `${(100 * layers) / total}%`;
    const range = layers > 1 ? `layers ${first}–${first + layers - 1}` : layers ? `layer ${first}` : "no layers";
    return element("li", { className: "gauge" }, [
      severalHosts ? `Rank ${i} · ${host}` : `Rank ${i}`,
      element("span", {}, [range]),
      element("div", { className: "track" }, [share]),
    ]);
  });
  if (rows.length === 0) rows.push(element("li", {}, ["One process holds all layers."]));
  updateChildren(byId("ranks", HTMLElement), rows);
}

let ready = false;

async function refresh() {
  let state = "Ready";
  try {
    const info = await (await get("info")).json();
    offerModels((await (await get("v1/models")).json()).data);
    setText("model-name", chosenModel() || info.model_id);
    setText("version", `Tandem ${info.version}`);
    showRanks(info.ranks);
    showMetrics(await (await get("metrics")).text());
    await get("health").catch(() => (state = "Not serving"));
  } catch (error) {
    state = error instanceof ApiError && error.status === 503 ? "Loading the model" : "Unreachable";
    setText("model-name", state);
  }
  ready = state === "Ready";
  setText("state", state);
  document.body.classList.toggle("stale", !ready);
}

export async function watchServer() {
  for (;;) {
    if (!document.hidden || !ready) await refresh();
    await new Promise((resolve) => setTimeout(resolve, PERIOD_MS));
  }
}
