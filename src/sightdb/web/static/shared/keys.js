// Keyboard shortcuts.
import { h } from "./dom.js";

/** A key that is held down may go on moving, but not marking. */
const REPEATING = /^(j|k|Arrow.*)$/;

/**
 * Runs an action when its key is pressed within `scope`, unless text is being typed or a dialog lies between.
 * @param {HTMLElement} scope
 * @param {Record<string, () => unknown>} actions
 */
export function onKeys(scope, actions) {
  scope.addEventListener("keydown", (event) => {
    const target = /** @type {Element} */ (event.target);
    const isTyping =
      target.matches("input:not([type=range]), select") || (target.matches("input") && event.key.length > 1);
    const isCovered = !scope.matches("dialog") && document.querySelector("dialog[open]");
    const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
    if (isTyping || isCovered || hasModifier || event.defaultPrevented || !Object.hasOwn(actions, event.key))
      return;
    event.preventDefault();
    if (!event.repeat || REPEATING.test(event.key)) actions[event.key]();
  });
}

/** @type {(meanings: Record<string, string>) => HTMLElement} */
export function keyHelp(meanings) {
  const entries = Object.entries(meanings).map(([key, does]) => h("span", {}, h("kbd", {}, key), ` ${does}`));
  return h("p", { className: "keys" }, entries);
}

/** Returns the position of the item that holds the focus, or -1. @type {(list: Element) => number} */
export const focusedIndex = (list) =>
  [...list.children].findIndex((item) => item.contains(document.activeElement));

/**
 * Moves the focus by so many items, to the item's element of the class `stop`.
 * @param {Element} list
 * @param {number} step
 */
export function moveFocus(list, step) {
  const stops = /** @type {NodeListOf<HTMLElement>} */ (list.querySelectorAll(".stop"));
  const at = focusedIndex(list);
  stops[at < 0 ? 0 : Math.max(0, Math.min(stops.length - 1, at + step))]?.focus();
}
