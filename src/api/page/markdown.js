// Markdown's blocks, as DOM nodes. Any prefix of a text renders, since replies come in pieces.

import { copyButton, element } from "./dom.js";
import { renderInline } from "./markdown_inline.js";
import { MarkedText } from "./marked_text.js";

/** A reader takes the block that starts at a line, if it is of its kind.
 * @typedef {(lines: MarkedText[], start: number, depth: number) => Block | null} Reader
 * @typedef {{node: HTMLElement, end: number}} Block */

const MAX_DEPTH = 12;
const MAX_COLUMNS = 64;
const FENCE = /^( *)(`{3,}(?!.*`)|~{3,}) *(\S*)/;
const HEADING = /^ {0,3}(#{1,6}) +/;
const RULE = /^ {0,3}([-*_])(?: *\1){2,} *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( *)(?:[-*+]|(\d{1,9})[.)]) +/;

/** @param {MarkedText} line */
const isBlank = (line) => !line.text.trim();
/** @param {MarkedText} line */
const indentOf = (line) => line.text.search(/[^ \t]|$/);
/** @param {MarkedText} line
 * @param {number} width */
const dedent = (line, width) => line.slice(Math.min(width, indentOf(line)));

/** The first line from `start` on that fails `test`.
 * @param {MarkedText[]} lines
 * @param {number} start
 * @param {(line: MarkedText, index: number) => boolean} test */
function skip(lines, start, test) {
  while (start < lines.length && test(lines[start], start)) ++start;
  return start;
}

/** @param {string} caption
 * @param {MarkedText} code */
export function codeBlock(caption, code) {
  return element("figure", { className: "code" }, [
    element("figcaption", {}, [element("span", {}, [caption]), copyButton(code.text)]),
    element("pre", {}, [element("code", {}, [code.render()])]),
  ]);
}

/** @type {Reader} */
function readCode(lines, start) {
  const match = FENCE.exec(lines[start].text);
  if (!match) return null;
  const [, indent, fence, language] = match;
  const closing = /^(`+|~+)$/;
  const end = skip(lines, start + 1, ({ text }) => {
    return !(closing.test(text.trim()) && text.includes(fence));
  });
  const code = lines.slice(start + 1, end).map((line) => dedent(line, indent.length));
  return { node: codeBlock(language, MarkedText.join(code)), end: end + 1 };
}

/** @type {Reader} */
function readHeading(lines, start) {
  const match = HEADING.exec(lines[start].text);
  if (!match) return null;
  // The page's title is its only h1.
  const tag = /** @type {const} */ (["h2", "h3", "h4", "h5", "h6", "h6"])[match[1].length - 1];
  const node = element(tag, {}, renderInline(lines[start].slice(match[0].length)));
  return { node, end: start + 1 };
}

/** @type {Reader} */
function readRule(lines, start) {
  return RULE.test(lines[start].text) ? { node: element("hr"), end: start + 1 } : null;
}

/** @type {Reader} */
function readQuote(lines, start, depth) {
  const end = skip(lines, start, (line) => QUOTE.test(line.text));
  if (end === start) return null;
  const inner = lines.slice(start, end).map((line) => line.slice(QUOTE.exec(line.text)?.[0].length ?? 0));
  return { node: element("blockquote", {}, renderBlocks(inner, depth + 1)), end };
}

/** @type {Reader} */
function readList(lines, start, depth) {
  const first = ITEM.exec(lines[start].text);
  if (!first) return null;
  const node = first[2] ? element("ol", { start: Number(first[2]) }) : element("ul");
  let end = start;
  while (end < lines.length) {
    const item = ITEM.exec(lines[end].text);
    if (!item || !item[2] !== !first[2] || RULE.test(lines[end].text)) break;
    // Models indent carelessly, so any deeper line belongs to the item.
    const next = skip(lines, end + 1, (line) => isBlank(line) || indentOf(line) > item[1].length);
    const rest = lines.slice(end + 1, next).map((line) => dedent(line, item[0].length));
    const inner = [lines[end].slice(item[0].length), ...rest];
    node.append(element("li", {}, renderBlocks(inner, depth + 1)));
    end = next;
  }
  return { node, end };
}

/** @param {MarkedText} line */
function cellsOf(line) {
  const cells = line.split(/(?<!\\)\|/g).map((cell) => cell.trim());
  return cells.slice(cells[0].text ? 0 : 1, cells[cells.length - 1].text ? undefined : -1);
}

/** @param {MarkedText[]} lines
 * @param {number} start */
function startsTable(lines, start) {
  if (!lines[start].text.includes("|") || !lines[start + 1]?.text.includes("|")) return false;
  const rules = cellsOf(lines[start + 1]);
  return rules.length > 0 && rules.length <= MAX_COLUMNS && rules.every(({ text }) => /^:?-+:?$/.test(text));
}

/** @type {Reader} */
function readTable(lines, start) {
  if (!startsTable(lines, start)) return null;
  const alignments = cellsOf(lines[start + 1]).map(({ text }) => {
    return !text.endsWith(":") ? "" : text.startsWith(":") ? "center" : "right";
  });
  /** @param {"th" | "td"} tag
   * @param {MarkedText} line */
  const row = (tag, line) => element("tr", {}, cellsOf(line).map((cell, i) => {
    return element(tag, { className: alignments[i] ?? "" }, renderInline(cell));
  }));
  const end = skip(lines, start + 2, (line) => line.text.includes("|"));
  const table = element("table", {}, [
    element("thead", {}, [row("th", lines[start])]),
    element("tbody", {}, lines.slice(start + 2, end).map((line) => row("td", line))),
  ]);
  return { node: element("div", { className: "table" }, [table]), end };
}

/** @param {MarkedText[]} lines
 * @param {number} start */
function readParagraph(lines, start) {
  const end = skip(lines, start + 1, (line, i) => {
    const startsBlock = [FENCE, HEADING, RULE, QUOTE, ITEM].some((kind) => kind.test(line.text));
    return !isBlank(line) && !startsBlock && !startsTable(lines, i);
  });
  return { node: element("p", {}, renderInline(MarkedText.join(lines.slice(start, end)))), end };
}

const READERS = [readCode, readHeading, readRule, readQuote, readList, readTable];

/** @param {MarkedText[]} lines
 * @param {number} depth
 * @returns {HTMLElement[]} */
function renderBlocks(lines, depth) {
  const nodes = [];
  for (let start = skip(lines, 0, isBlank); start < lines.length; ) {
    /** @type {Block | null} */
    let block = null;
    if (depth < MAX_DEPTH) for (const read of READERS) block ??= read(lines, start, depth);
    block ??= readParagraph(lines, start);
    nodes.push(block.node);
    start = skip(lines, block.end, isBlank);
  }
  return nodes;
}

/** @param {MarkedText} source */
export function renderMarkdown(source) {
  return renderBlocks(source.split(/\r?\n/g), 0);
}
