// Draws the page that the address names, and shows every failure to the user.
import { h } from "./shared/dom.js";
import { sentence } from "./shared/format.js";
import { watchJobs } from "./shared/jobs.js";
import { reportError } from "./shared/messages.js";
import { Refusal } from "./shared/server.js";

/** @type {Record<string, () => Promise<{ show: (main: HTMLElement) => Promise<void> }>>} */
const PAGES = {
  "/": () => import("./search/page.js"),
  "/frame": () => import("./frame/page.js"),
  "/classes": () => import("./classes/list.js"),
  "/class": () => import("./classes/page.js"),
  "/sweeps": () => import("./sweeps.js"),
};

addEventListener("unhandledrejection", (event) => {
  reportError(event.reason);
  if (event.reason instanceof Refusal) event.preventDefault();
});
// A page that the browser kept frozen would show marks and classes as they were.
addEventListener("pageshow", (event) => event.persisted && location.reload());

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
document.querySelector(`nav a[href="${location.pathname}"]`)?.setAttribute("aria-current", "page");
watchJobs();
try {
  await (await PAGES[location.pathname]()).show(main);
} catch (error) {
  if (!(error instanceof Refusal) || main.children.length) throw error;
  main.append(h("h1", {}, "This cannot be shown"), h("p", { role: "alert" }, sentence(error.message)));
}
