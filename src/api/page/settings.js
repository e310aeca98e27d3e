// The controls that shape a request.

import { byId } from "./dom.js";

const adapter = byId("adapter", HTMLSelectElement);

/** @param {string[]} names */
export function offerAdapters(names) {
  const chosen = adapter.value;
  adapter.replaceChildren(
    new Option(names.length ? "None (the base model)" : "None loaded", ""),
    ...names.map((name) => new Option(name, name, false, name === chosen)),
  );
  adapter.disabled = names.length === 0;
}

/** An empty control sends nothing, so that the checkpoint's own default applies.
 * @param {import("./api.js").Message[]} messages */
export function requestFields(messages) {
  const system = byId("system", HTMLTextAreaElement).value;
  /** @type {Record<string, unknown>} */
  const fields = { messages: system.trim() ? [{ role: "system", content: system }, ...messages] : messages };
  if (adapter.value) fields.model = adapter.value;
  if (!byId("thinking", HTMLInputElement).checked) fields.chat_template_kwargs = { enable_thinking: false };
  for (const input of byId("numbers", HTMLElement).querySelectorAll("input")) {
    if (!input.validity.valid) throw new Error(`${input.parentElement?.textContent}: ${input.validationMessage}`);
    if (input.value) fields[input.name] = input.valueAsNumber;
  }
  return fields;
}
