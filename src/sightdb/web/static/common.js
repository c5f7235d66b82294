// What the pages share. Text reaches the document only as text nodes, never as markup.

export function h(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.includes("-") || name === "list" || name === "role") element.setAttribute(name, value);
    else element[name] = value;
  }
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

export function address(path, values) {
  const entries = Object.entries(values).filter(([, value]) => value !== null && value !== undefined && value !== "");
  return entries.length ? `${path}?${new URLSearchParams(entries)}` : path;
}

export async function api(path, body, method = body ? "POST" : "GET") {
  const sent = body && { body: JSON.stringify(body), headers: { "content-type": "application/json" } };
  const response = await fetch(`/api${path}`, { method, ...sent });
  const value = await response.json().catch(() => ({ error: `The server answered ${response.status}.` }));
  if (!response.ok) throw Object.assign(new Error(value.error), { isRefusal: true, position: value.position });
  return value;
}

export function report(text, isError = false) {
  Object.assign(document.getElementById("notice"), { textContent: text, hidden: !text, className: isError ? "error" : "" });
}

// A button that stays off while its work runs.
export function button(label, work, properties = {}) {
  const element = h("button", { type: "button", ...properties }, label);
  element.onclick = async () => {
    element.disabled = true;
    try {
      await work();
    } finally {
      element.disabled = false;
    }
  };
  return element;
}

export function onKeys(actions) {
  addEventListener("keydown", (event) => {
    const isTyping = event.target.matches("input, select, video");
    if (isTyping || event.ctrlKey || event.metaKey || event.altKey || !actions[event.key]) return;
    event.preventDefault();
    actions[event.key]();
  });
}

export function keyHelp(pairs) {
  return h("p", { className: "keys" }, Object.entries(pairs).map(([key, does]) => h("span", {}, h("kbd", {}, key), ` ${does}`)));
}

export function moveFocus(items, step) {
  const at = items.findIndex((item) => item.contains(document.activeElement));
  items[Math.max(0, Math.min(items.length - 1, at < 0 ? 0 : at + step))]?.focus();
}

export function placed(element, [x0, y0, x1, y1], [width, height]) {
  const percent = (length, whole) => `${(100 * length) / whole}%`;
  const edges = { left: percent(x0, width), top: percent(y0, height), width: percent(x1 - x0, width), height: percent(y1 - y0, height) };
  Object.assign(element.style, edges);
  return element;
}

export function boxOf(found, size, className = "") {
  const label = found.confidence === undefined ? found.class : `${found.class} ${found.confidence.toFixed(2)}`;
  return placed(h("div", { className: `box ${className}` }, label && h("span", {}, label)), found.box, size);
}

// A picture that keeps its shape in any space, so that boxes can be placed on it in percent.
export function stage([width, height], ...children) {
  const element = h("div", { className: "stage" }, children.flat());
  element.style.setProperty("--shape", width / height);
  return element;
}

export function slider(value, onchange) {
  const shown = h("output", {}, Number(value).toFixed(2));
  const input = h("input", { type: "range", min: 0.05, max: 0.95, step: 0.05, value });
  input.oninput = () => (shown.value = Number(input.value).toFixed(2));
  input.onchange = () => onchange(input.value);
  return h("label", { className: "slider" }, "Confidence", input, shown);
}

// Offers class names for an input. `split` gives the text that stays, and the words to complete.
export function completion(input, split = (text) => ["", text], written = (name) => name) {
  const options = h("datalist", { id: `names-${Math.random().toString(36).slice(2)}` });
  input.setAttribute("list", options.id);
  input.addEventListener("input", async () => {
    const text = input.value, [before, words] = split(text);
    const classes = words.trim() ? await api(address("/classes", { words, limit: 12 })).catch(() => []) : [];
    if (input.value === text) options.replaceChildren(...classes.map((info) => h("option", { value: before + written(info.name) })));
  });
  return options;
}

export function table(columns, rows) {
  const head = h("tr", {}, columns.map((name) => h("th", {}, name)));
  return h("div", { className: "scrolls" }, h("table", {}, head, rows.map((row) => h("tr", {}, row.map((cell) => h("td", {}, cell))))));
}

export const quoted = (name) => `"${name.replaceAll('"', '""')}"`;
// Ids start again in each store, so the address also names the file, for the browser's cache.
export const pictureOf = (frame, pixels) => address(`/api/frames/${frame.frame_id}/picture`, { pixels, of: frame.path, at: frame.time_s });
export const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);
export const clock = (seconds) => `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;
export const fixed = (value) => (value === null ? "" : value.toFixed(3));
export const dateTime = (text) => new Date(text).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
export const classLink = (name) => h("a", { href: address("/class", { name }) }, name);
