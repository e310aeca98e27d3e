import { element } from "./dom.js";

/** Text that remembers which characters came from drafts, however a parser cuts it. */
export class MarkedText {
  /** `marks` has a "1" or a "0" for each code unit of `text`. */
  constructor(text = "", marks = "0".repeat(text.length)) {
    this.text = text;
    this.marks = marks;
  }

  /** @param {MarkedText[]} lines */
  static join(lines) {
    const text = lines.map((line) => line.text).join("\n");
    return new MarkedText(text, lines.map((line) => line.marks).join("0"));
  }

  /** @param {string} text
   * @param {boolean} drafted */
  append(text, drafted) {
    this.text += text;
    this.marks += (drafted ? "1" : "0").repeat(text.length);
  }

  /** @param {number} start
   * @param {number} [end] */
  slice(start, end) {
    return new MarkedText(this.text.slice(start, end), this.marks.slice(start, end));
  }

  trim() {
    return this.slice(this.text.length - this.text.trimStart().length, this.text.trimEnd().length);
  }

  /** @param {RegExp} separator with the flag g */
  split(separator) {
    const parts = [];
    let start = 0;
    for (const { 0: found, index = 0 } of this.text.matchAll(separator)) {
      parts.push(this.slice(start, index));
      start = index + found.length;
    }
    return [...parts, this.slice(start)];
  }

  render() {
    const fragment = new DocumentFragment();
    for (const { 0: run, index = 0 } of this.marks.matchAll(/0+|1+/g)) {
      const text = this.text.slice(index, index + run.length);
      fragment.append(run[0] === "1" ? element("span", { className: "drafted" }, [text]) : text);
    }
    return fragment;
  }
}
