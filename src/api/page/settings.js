// The controls that shape a request.

import { byId } from "./dom.js";

/** @typedef {{id: string, task: string, loaded: boolean, parent?: string, alias_of?: string}} Model */

const model = byId("model", HTMLSelectElement);
const adapter = byId("adapter", HTMLSelectElement);

/** @type {Model[]} */
let served = [];
// A saved chat names its model before the server has said which it has.
let wanted = "";

function showChoices() {
  const models = served.filter((each) => each.task === "generate" && !each.parent && !each.alias_of);
  model.replaceChildren(
    ...models.map(({ id, loaded }) => new Option(loaded ? id : `${id} (not loaded)`, id, false, id === wanted)),
  );
  byId("model-choice", HTMLElement).hidden = models.length < 2;
  const names = served.filter((each) => each.parent === model.value).map((each) => each.id);
  const chosen = adapter.value;
  adapter.replaceChildren(
    new Option(names.length ? "None (the base model)" : "None loaded", ""),
    ...names.map((name) => new Option(name, name, false, name === chosen)),
  );
  adapter.disabled = names.length === 0;
}

/** Leaves equal choices alone, so that an open list stays open.
 * @param {Model[]} models */
export function offerModels(models) {
  if (JSON.stringify(models) === JSON.stringify(served)) return;
  served = models;
  showChoices();
}

/** @param {string} id */
export function chooseModel(id) {
  wanted = id;
  showChoices();
}

/** Empty if there is no choice. */
export const chosenModel = () => (model.length > 1 ? model.value : "");

model.onchange = () => chooseModel(model.value);

/** An empty control sends nothing, so that the checkpoint's own default applies.
 * @param {import("./api.js").Message[]} messages */
export function requestFields(messages) {
  const system = byId("system", HTMLTextAreaElement).value;
  /** @type {Record<string, unknown>} */
  const fields = { messages: system.trim() ? [{ role: "system", content: system }, ...messages] : messages };
  if (adapter.value || chosenModel()) fields.model = adapter.value || chosenModel();
  if (!byId("thinking", HTMLInputElement).checked) fields.chat_template_kwargs = { enable_thinking: false };
  for (const input of byId("numbers", HTMLElement).querySelectorAll("input")) {
    if (!input.validity.valid) throw new Error(`${input.parentElement?.textContent}: ${input.validationMessage}`);
    if (input.value) fields[input.name] = input.valueAsNumber;
  }
  return fields;
}
