// Markdown inside a block: code, links and emphasis. HTML is not recognized, so it stays text.

import { element } from "./dom.js";

/** @typedef {import("./marked_text.js").MarkedText} MarkedText */
/** @typedef {{run: MarkedText, position: number}} Opener */

const MAX_OPEN_EMPHASES = 16;
const TOKEN = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /(?<!`)(?<ticks>`{1,8})(?!`)(?<code>[^]+?)(?<!`)\k<ticks>(?!`)/,
    /!?\[(?<label>[^[\]\n]*)\]\((?<target>(?:[^\s()]|\([^\s()]*\))+)(?: "[^"\n]*")?\)/,
    /(?<url>\bhttps?:\/\/[^\s<>()`]*[^\s<>()`.,;:!?'"*_~\]])/,
    /(?<delimiter>\*+|_+|~~+)/,
  ].map((part) => part.source).join("|"),
  "g",
);

/** @param {string} target */
function isSafeLink(target) {
  return /^(https?:\/\/|mailto:)/i.test(target);
}

/** @param {string} href
 * @param {Node[]} children */
function link(href, children) {
  return element("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, children);
}

/** Wraps the nodes since the openers that `run` closes, and returns what is left of it.
 * @param {MarkedText} run
 * @param {Opener[]} openers
 * @param {Node[]} nodes */
function closeEmphasis(run, openers, nodes) {
  while (run.text) {
    const sign = run.text[0];
    const found = openers.map((opener) => opener.run.text[0]).lastIndexOf(sign);
    if (found < 0) break;
    const opener = openers[found];
    const used = Math.min(2, run.text.length, opener.run.text.length);
    const tag = sign === "~" ? "del" : used === 2 ? "strong" : "em";
    nodes.push(element(tag, {}, nodes.splice(opener.position + 1)));
    opener.run = opener.run.slice(used);
    nodes[opener.position] = opener.run.render();
    openers.length = opener.run.text ? found + 1 : found;
    run = run.slice(used);
  }
  return run;
}

/** @param {MarkedText} source
 * @returns {Node[]} */
export function renderInline(source, insideLink = false) {
  /** @type {Node[]} */
  const nodes = [];
  /** @type {Opener[]} */
  const openers = [];
  let end = 0;
  for (const { 0: found, index = 0, groups = {} } of source.text.matchAll(TOKEN)) {
    nodes.push(source.slice(end, index).render());
    end = index + found.length;
    const token = source.slice(index, end);
    const { escaped, ticks, label, target, url, delimiter } = groups;
    if (escaped) {
      nodes.push(token.slice(1).render());
    } else if (ticks) {
      nodes.push(element("code", {}, [token.slice(ticks.length, -ticks.length).render()]));
    } else if (target && isSafeLink(target)) {
      // An image becomes a link too: loading it would tell its host about the conversation.
      const start = found.indexOf("[") + 1;
      const words = renderInline(token.slice(start, start + label.length), true);
      nodes.push(link(target, label ? words : [new Text(target)]));
    } else if (url && !insideLink) {
      nodes.push(link(url, [token.render()]));
    } else if (delimiter && delimiter.length <= 3) {
      // Signs inside a word, as in snake_case or 2*3*4, are no emphasis.
      const [before, after] = [source.text[index - 1] ?? " ", source.text[end] ?? " "];
      const word = delimiter[0] === "_" ? /[\p{L}\p{N}]/u : /[a-z\d]/i;
      const closes = /\S/.test(before) && !word.test(after);
      const run = closes ? closeEmphasis(token, openers, nodes) : token;
      if (run.text && /\S/.test(after) && !word.test(before) && openers.length < MAX_OPEN_EMPHASES) {
        openers.push({ run, position: nodes.length });
      }
      nodes.push(run.render());
    } else {
      nodes.push(token.render());
    }
  }
  nodes.push(source.slice(end).render());
  return nodes;
}
