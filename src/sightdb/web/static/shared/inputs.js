// Controls and links that several pages have.
import { fill, h } from "./dom.js";
import { randomName } from "./memory.js";
import { address, api } from "./server.js";

export const DEFAULT_CONFIDENCE = "0.3";

/** @type {(name: string) => HTMLElement} */
export const classLink = (name) => h("a", { href: address("/class", { name }) }, name);

/** @type {(name: string, control: HTMLElement, ...after: Child[]) => HTMLElement} */
export const field = (name, control, ...after) =>
  h("label", { className: "field" }, h("span", {}, name), control, after);

/**
 * Returns a slider for the lowest confidence, and a function that sets it.
 * @param {(value: string) => unknown} change
 */
export function confidenceSlider(change) {
  const input = h("input", {
    type: "range",
    min: "0.01",
    max: "0.99",
    step: "0.01",
    ariaLabel: "Confidence",
  });
  const shown = h("span", { className: "value" });
  /** @type {(value: string, text?: string) => void} */
  const set = (value, text = Number(value).toFixed(2)) => {
    input.value = value;
    shown.textContent = text;
  };
  input.oninput = () => set(input.value);
  input.onchange = () => change(input.value);
  return { element: h("label", { className: "slider" }, "Confidence", input, shown), set };
}

/**
 * Returns a list that offers values for an input.
 * @param {HTMLInputElement} input
 * @param {(text: string) => Promise<string[]> | string[]} offer
 */
export function suggestions(input, offer) {
  const options = h("datalist", { id: randomName() });
  input.setAttribute("list", options.id);
  for (const event of ["input", "focus"]) {
    input.addEventListener(event, async () => {
      const text = input.value;
      const values = await Promise.resolve(offer(text)).catch(() => []);
      if (input.value === text)
        fill(
          options,
          values.map((value) => h("option", { value })),
        );
    });
  }
  return options;
}

/** Returns the names of some classes that hold the words. @param {string} words */
export async function classNames(words) {
  /** @type {ClassInfo[]} */
  const classes = words.trim() ? await api(address("/classes", { words, limit: 12 })) : [];
  return classes.map((info) => info.name);
}
