import { classList, classPage } from "./classes.js";
import { report } from "./common.js";
import { framePage } from "./frame.js";
import { searchPage } from "./search.js";
import { sweepsPage } from "./sweeps.js";

const pages = { "/": searchPage, "/frame": framePage, "/classes": classList, "/class": classPage, "/sweeps": sweepsPage };

addEventListener("unhandledrejection", (event) => {
  report(event.reason.message, true);
  if (event.reason.isRefusal) event.preventDefault();
});
document.querySelector(`nav a[href="${location.pathname}"]`)?.setAttribute("aria-current", "page");
await pages[location.pathname](document.querySelector("main"), new URLSearchParams(location.search)).catch(
  (error) => report(error.message, true),
);
