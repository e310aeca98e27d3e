import { copyButton, element, updateChildren } from "./dom.js";
import { codeBlock, renderMarkdown } from "./markdown.js";
import { Reply } from "./reply.js";

/** A question and its reply, on the page. */
export class Turn {
  reply = new Reply();

  #thoughts = element("div", { className: "markdown" });
  #reasoning = element("details", { className: "reasoning", hidden: true }, [
    element("summary", {}, ["Reasoning"]),
    this.#thoughts,
  ]);
  #answer = element("div", { className: "markdown answer" });
  #error = element("p", { className: "error", hidden: true });
  #stats = element("span", { className: "stats" });
  #copy = element("span");
  #again = element("button", { type: "button", className: "if-last" });
  #wasThinking = false;

  /** @param {string} question
   * @param {{regenerate: () => void, edit: () => void}} actions */
  constructor(question, { regenerate, edit }) {
    this.question = question;
    this.#again.onclick = regenerate;
    this.#error.setAttribute("role", "alert");
    this.node = element("article", { className: "turn" }, [
      element("p", { className: "question", dir: "auto" }, [question]),
      this.#reasoning,
      this.#answer,
      this.#error,
      element("footer", {}, [
        this.#stats,
        this.#copy,
        element("button", { type: "button", className: "if-last", onclick: edit }, ["Edit"]),
        this.#again,
      ]),
    ]);
  }

  /** A turn without an answer is left out, since templates want the roles to alternate.
   * @returns {import("./api.js").Message[]} */
  messages() {
    const content = this.reply.content.text;
    return content ? [{ role: "user", content: this.question }, { role: "assistant", content }] : [];
  }

  /** @param {boolean} busy */
  draw(busy) {
    const { content, reasoning, calls, error } = this.reply;
    this.node.setAttribute("aria-busy", String(busy));

    // It opens while the model thinks and closes at the answer; between those the user decides.
    this.#reasoning.hidden = !reasoning.text.trim();
    const thinking = !this.#reasoning.hidden && !content.text.trim() && calls.size === 0;
    if (thinking !== this.#wasThinking) this.#reasoning.open = this.#wasThinking = thinking;
    updateChildren(this.#thoughts, renderMarkdown(reasoning));

    const callBlocks = [...calls.values()].map(({ name, input }) => codeBlock(`Calls ${name}`, input));
    updateChildren(this.#answer, [...renderMarkdown(content), ...callBlocks]);

    this.#error.hidden = !error;
    this.#error.textContent = error;
    this.#stats.textContent = this.reply.summary() || (busy ? "Waiting for the first token" : "");
    this.#copy.replaceChildren(content.text && !busy ? copyButton(content.text) : "");
    this.#again.textContent = error ? "Retry" : "Regenerate";
  }
}
