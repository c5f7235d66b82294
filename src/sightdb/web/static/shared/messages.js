// Shows one message at a time. It floats, so that nothing moves under the pointer.
import { button, fill, h } from "./dom.js";
import { sentence } from "./format.js";

const notice = /** @type {HTMLElement} */ (document.getElementById("notice"));

/**
 * Shows a message, or with no text takes the last one away.
 * @param {string} text
 * @param {...Child} actions
 */
export function report(text, ...actions) {
  const close = button("×", () => report(""), { ariaLabel: "Dismiss", className: "quiet" });
  fill(notice, text && [h("span", {}, sentence(text)), actions, close]).className = text && "message";
}

/** @param {Error & { status?: number }} error */
export function reportError(error) {
  report(error.message, error.status === 401 && button("Sign in", () => location.reload()));
  notice.classList.add("error");
}
