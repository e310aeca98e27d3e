import { MarkedText } from "./marked_text.js";

/** @typedef {{content: string[], reasoning: string[], calls: string[][], summary: string, error: string}} SavedReply */

// Tokens that arrive in one burst tell nothing about speed.
const SHORTEST_TIMED_SECONDS = 0.02;

/** What a stream has brought so far, and how fast. */
export class Reply {
  content = new MarkedText();
  reasoning = new MarkedText();
  /** @type {Map<number, {name: string, input: MarkedText}>} */
  calls = new Map();
  finishReason = "";
  stopped = false;
  error = "";

  #sent = performance.now();
  #first = 0;
  #last = 0;
  // Chunks stand in for tokens until the usage arrives.
  #tokens = 0;
  #drafted = 0;
  #savedSummary = "";

  /** @param {SavedReply} saved */
  static restore({ content, reasoning, calls, summary, error }) {
    const reply = new Reply();
    reply.content = new MarkedText(content[0], content[1]);
    reply.reasoning = new MarkedText(reasoning[0], reasoning[1]);
    calls.forEach(([name, text, marks], i) => reply.calls.set(i, { name, input: new MarkedText(text, marks) }));
    reply.error = error;
    reply.#savedSummary = summary;
    return reply;
  }

  /** @returns {SavedReply} */
  save() {
    return {
      content: [this.content.text, this.content.marks],
      reasoning: [this.reasoning.text, this.reasoning.marks],
      calls: [...this.calls.values()].map(({ name, input }) => [name, input.text, input.marks]),
      summary: this.summary(),
      error: this.error,
    };
  }

  /** @param {import("./api.js").Chunk} chunk */
  add({ choices: [choice], usage }) {
    if (usage) {
      this.#tokens = usage.completion_tokens;
      this.#drafted = usage.completion_tokens_details?.accepted_prediction_tokens ?? 0;
    }
    if (!choice) return;
    // The server sends no chunk before the first token exists.
    this.#last = performance.now();
    this.#first ||= this.#last;
    this.finishReason = choice.finish_reason ?? this.finishReason;

    const { delta, drafted = false } = choice;
    this.content.append(delta.content ?? "", drafted);
    this.reasoning.append(delta.reasoning_content ?? "", drafted);
    for (const part of delta.tool_calls ?? []) {
      const call = this.calls.get(part.index) ?? { name: "", input: new MarkedText() };
      call.name += part.function?.name ?? "";
      call.input.append(part.function?.arguments ?? "", drafted);
      this.calls.set(part.index, call);
    }
    if (delta.content || delta.reasoning_content || delta.tool_calls) {
      this.#tokens += 1;
      this.#drafted += Number(drafted);
    }
  }

  summary() {
    if (this.#savedSummary) return this.#savedSummary;
    const parts = [];
    if (this.stopped) parts.push("Stopped");
    if (this.finishReason === "length") parts.push("Cut at the token limit");
    if (this.#first) {
      const wait = this.#first - this.#sent;
      const seconds = (this.#last - this.#first) / 1000;
      parts.push(`First token in ${wait < 1000 ? `${wait.toFixed(0)} ms` : `${(wait / 1000).toFixed(1)} s`}`);
      if (this.#tokens > 1 && seconds > SHORTEST_TIMED_SECONDS) parts.push(`${((this.#tokens - 1) / seconds).toFixed(1)} tokens/s`);
      const count = `${this.#tokens} token${this.#tokens === 1 ? "" : "s"}`;
      parts.push(this.#drafted ? `${count}, ${this.#drafted} drafted` : count);
    }
    return parts.join(" · ");
  }
}
