// Builds elements. Text reaches the document only as text nodes, never as markup.

/**
 * Returns a new element. Children that are false, null or undefined are left out.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} [properties]
 * @param {...Child} children
 */
export function h(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, properties);
  return fill(element, children);
}

/**
 * Replaces an element's children.
 * @template {Element} Parent
 * @param {Parent} parent
 * @param {...Child} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren(...flatten(children));
  return parent;
}

/** @type {(child: Child) => (Node | string)[]} */
function flatten(child) {
  if (Array.isArray(child)) return child.flatMap(flatten);
  if (typeof child === "number") return [child.toLocaleString()];
  return child ? [child] : [];
}

/**
 * Writes text only if it differs, so that a selection in it survives.
 * @param {Element} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * Returns a button that ignores clicks while its work runs. It is not disabled then, which would lose the focus.
 * @param {Child} label
 * @param {(event: MouseEvent) => unknown} work
 * @param {Partial<HTMLButtonElement>} [properties]
 */
export function button(label, work, properties = {}) {
  const element = h("button", { type: "button", ...properties }, label);
  element.onclick = async (event) => {
    if (element.ariaDisabled) return;
    element.ariaDisabled = "true";
    try {
      await work(event);
    } finally {
      element.ariaDisabled = null;
    }
  };
  return element;
}

/**
 * Returns a form that is handled on the page.
 * @param {() => unknown} submit
 * @param {...Child} children
 */
export function form(submit, ...children) {
  const element = h("form", { className: "bar", autocomplete: "off" }, children);
  element.onsubmit = (event) => {
    event.preventDefault();
    submit();
  };
  return element;
}

/** @type {(cells: Child[]) => HTMLTableRowElement} */
export const row = (cells) =>
  h(
    "tr",
    {},
    cells.map((cell) => h("td", {}, cell)),
  );

/**
 * Returns a table that scrolls sideways on a narrow screen.
 * @param {string} name
 * @param {string[]} columns
 * @param {HTMLTableSectionElement | Child[][]} rows
 */
export function table(name, columns, rows) {
  const head = h(
    "thead",
    {},
    h(
      "tr",
      {},
      columns.map((column) => h("th", {}, column)),
    ),
  );
  const body = Array.isArray(rows) ? h("tbody", {}, rows.map(row)) : rows;
  return h(
    "div",
    { className: "scrolls", role: "group", ariaLabel: name, tabIndex: 0 },
    h("table", {}, head, body),
  );
}

/** @type {(title: string, ...children: Child[]) => HTMLElement} */
export const section = (title, ...children) => h("section", {}, h("h2", {}, title), children);

/** @type {(...children: Child[]) => HTMLElement} */
export const hint = (...children) => h("p", { className: "hint" }, children);

/**
 * Opens a modal dialog, which is removed when it closes.
 * @param {string} title
 * @param {...Child} children
 */
export function openDialog(title, ...children) {
  const dialog = h("dialog", { ariaLabel: title });
  const close = button("Close", () => dialog.close());
  fill(dialog, h("div", { className: "bar spread" }, h("h2", {}, title), close), children);
  // All but the dialog is inert while it is open, so it takes the messages in.
  const messages = /** @type {HTMLElement} */ (document.getElementById("messages"));
  dialog.append(messages);
  dialog.onclose = () => dialog.replaceWith(messages);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}
