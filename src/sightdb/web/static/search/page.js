// The search page. Its address holds the whole search, and each part is drawn from the address.
import { h } from "../shared/dom.js";
import { onKeys } from "../shared/keys.js";
import { undo } from "../shared/marks.js";
import { report } from "../shared/messages.js";
import { Refusal } from "../shared/server.js";
import { browse } from "./browse.js";
import { acceptPictures, examplePanel } from "./example.js";
import { filterPanel } from "./filters.js";
import { helpPanel } from "./help.js";
import { NO_SUBJECT, searchAddress } from "./parameters.js";
import { queryForm } from "./query.js";
import { resultList } from "./results.js";

/** @param {HTMLElement} main */
export async function show(main) {
  const query = queryForm(
    (q) => search({ ...NO_SUBJECT, q }),
    narrow,
    acceptPictures((example) => search({ ...NO_SUBJECT, example })),
  );
  const filters = filterPanel(narrow);
  const results = resultList();
  const [example, start] = [h("div"), h("div")];
  const panels = h("div", { className: "panels" }, filters.element, helpPanel());
  main.append(
    h("h1", { className: "unseen" }, "Search"),
    query.element,
    panels,
    example,
    results.element,
    start,
  );

  async function draw() {
    const parameters = new URLSearchParams(location.search);
    const hasSubject = Object.keys(NO_SUBJECT).some((name) => parameters.get(name));
    document.title = [parameters.get("q"), "sightdb"].filter(Boolean).join(" · ");
    report("");
    query.show(parameters);
    filters.show(parameters);
    example.replaceChildren(...examplePanel(parameters));
    start.hidden = hasSubject;
    try {
      const listing = await results.show(hasSubject ? parameters : null);
      if (listing) query.showScale(parameters, listing.phrases.length > 0 || listing.by_appearance);
      if (!hasSubject) start.replaceChildren(await browse());
    } catch (error) {
      if (error instanceof Refusal && error.position !== undefined) query.select(error.position);
      throw error;
    }
  }

  /** Starts another search, from which Back returns. @param {Changes} changes */
  function search(changes) {
    const url = searchAddress(changes);
    history[url === location.pathname + location.search ? "replaceState" : "pushState"](null, "", url);
    return draw();
  }

  /** Changes this search, and takes along what has been typed meanwhile. @param {Changes} changes */
  function narrow(changes) {
    history.replaceState(null, "", searchAddress({ q: query.text(), ...changes }));
    return draw();
  }

  addEventListener("popstate", draw);
  onKeys(document.body, { ...results.keys, u: undo, "/": () => query.select(0) });
  if (!location.search) query.select(0);
  await draw();
}
