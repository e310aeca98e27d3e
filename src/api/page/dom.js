// Small helpers for the DOM. Strings only ever become text nodes.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 */
export function element(tag, properties = {}, children = []) {
  const node = document.createElement(tag);
  Object.assign(node, properties);
  for (const child of children) node.append(child);
  return node;
}

/**
 * @template {HTMLElement} Type
 * @param {string} id
 * @param {new () => Type} type
 */
export function byId(id, type) {
  const node = document.getElementById(id);
  if (!(node instanceof type)) throw new Error(`the page has no #${id}`);
  return node;
}

/** Leaves equal text alone, so that screen readers do not repeat it.
 * @param {string} id
 * @param {string} text */
export function setText(id, text) {
  const node = byId(id, HTMLElement);
  if (node.textContent !== text) node.textContent = text;
}

/** Replaces only the children that differ, so that a selection survives a stream.
 * @param {Element} parent
 * @param {Element[]} children */
export function updateChildren(parent, children) {
  const old = [...parent.children];
  children.forEach((child, i) => {
    if (!old[i]) parent.append(child);
    else if (!old[i].isEqualNode(child)) old[i].replaceWith(child);
  });
  for (const extra of old.slice(children.length)) extra.remove();
}

/** Browsers offer the clipboard only over TLS or on loopback; elsewhere the button is hidden.
 * @param {string} text */
export function copyButton(text) {
  const button = element("button", { type: "button", hidden: !navigator.clipboard }, ["Copy"]);
  button.onclick = async () => {
    const copying = navigator.clipboard.writeText(text);
    button.textContent = await copying.then(() => "Copied", () => "Not allowed");
    setTimeout(() => (button.textContent = "Copy"), 1500);
  };
  return button;
}
