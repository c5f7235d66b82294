// The list of hits. It is kept in the history entry, so that Back and reload find the same list and place.
import { button, fill, h, hint } from "../shared/dom.js";
import { counted, sentence } from "../shared/format.js";
import { startJob } from "../shared/jobs.js";
import { focusedIndex, moveFocus } from "../shared/keys.js";
import { loadVerdicts } from "../shared/marks.js";
import { randomName, recall, remember } from "../shared/memory.js";
import { address, api, download, noticesOf, request } from "../shared/server.js";
import { likeAddress, markHit, tile } from "./tile.js";

/** @typedef {Omit<Answer, "markables"> & { key: string, notices: string[], count: HitCount | null }} Listing */

export function resultList() {
  const [head, grid, foot] = [h("div"), h("div", { className: "grid" }), h("div", { className: "foot" })];
  const element = h("section", { ariaLabel: "Results" }, head, grid, foot);
  const total = h("b", { role: "status" });
  const more = button("More", loadMore);
  new IntersectionObserver((entries) => entries.at(-1)?.isIntersecting && more.click(), {
    rootMargin: "600px",
  }).observe(more);

  /** @type {Listing | null} */
  let listing = null;
  /** The search on show. An answer to any other is stale. @type {URLSearchParams | null} */
  let asked = null;
  let lastFocused = -1;

  /**
   * Shows a search, or with null nothing. Returns its listing, unless another search has followed.
   * @param {URLSearchParams | null} parameters
   */
  async function show(parameters) {
    [asked, listing, lastFocused] = [parameters, null, -1];
    for (const part of [head, grid, foot]) part.replaceChildren();
    element.hidden = !parameters;
    if (!parameters) return null;
    foot.append(hint("Searching…"));
    /** @type {Listing} */
    const found =
      history.state ??
      (await firstPage(parameters).finally(() => asked === parameters && foot.replaceChildren()));
    if (asked !== parameters) return null;
    fill(head, heading(found, parameters));
    append(found, found.hits);
    restorePlace(found);
    listing = found;
    if (!found.hits.length) explainEmpty(parameters);
    if (!found.count) loadCount(found, parameters);
    return found;
  }

  async function loadMore() {
    const shown = listing;
    if (!shown?.next) return;
    const page = await fetchPage(`${asked}&after=${encodeURIComponent(shown.next)}`);
    if (shown !== listing) return;
    const hadFocus = document.activeElement === more;
    append(Object.assign(shown, { hits: [...shown.hits, ...page.hits], next: page.next }), page.hits);
    if (hadFocus) stopAt(shown.hits.length - page.hits.length)?.focus();
  }

  /**
   * @param {Listing} shown
   * @param {Hit[]} hits
   */
  function append(shown, hits) {
    grid.append(...hits.map(tile));
    fill(foot, shown.next && more);
    if (!shown.next) shown.count = { hits: shown.hits.length, is_exact: true };
    keep(shown);
    loadVerdicts(hits.flatMap((hit) => hit.markables));
  }

  /** @param {Listing} shown */
  function keep(shown) {
    const { count } = shown;
    total.textContent = count ? `${count.is_exact ? "" : "Over "}${counted(count.hits, "hit")}` : "Counting…";
    history.replaceState(shown, "");
  }

  /**
   * @param {Listing} shown
   * @param {URLSearchParams} parameters
   */
  async function loadCount(shown, parameters) {
    shown.count = await (await request(`/api/search/count?${parameters}`)).json();
    if (shown === listing) keep(shown);
  }

  /**
   * @param {Listing} shown
   * @param {URLSearchParams} parameters
   */
  function heading({ hits, phrases, notices }, parameters) {
    /** @type {(label: string, route: string) => HTMLElement} */
    const save = (label, route) =>
      button(label, () => download(`/api/search/${route}?${parameters}`), { className: "small" });
    const freeText = phrases.map((name) => [
      h("span", { className: "hint" }, `“${name}” was taken as free text.`),
      button("Keep it as a class", () => startJob("/class/from-name", { name }), { className: "small" }),
    ]);
    const downloads =
      hits.length > 0 &&
      h("span", { className: "bar" }, save("Download list", "table"), save("Download files", "files"));
    return [
      h(
        "div",
        { className: "bar spread summary" },
        h("span", { className: "bar" }, total, freeText),
        downloads,
      ),
      notices.map((text) => h("p", { className: "warning" }, sentence(text))),
    ];
  }

  /** A class that has not been swept is the likeliest reason for no hits. @param {URLSearchParams} parameters */
  async function explainEmpty(parameters) {
    fill(foot, hint("No matches. Try a lower confidence, or fewer filters."));
    const name = (parameters.get("q") ?? "").replace(/^"(.*)"(\[only\])?$/, "$1").replaceAll('""', '"');
    /** @type {ClassDetails | null} */
    const details = name ? await api(address("/class", { name })).catch(() => null) : null;
    if (asked !== parameters || !details?.unswept_files) return;
    const text = `${counted(details.unswept_files, "file has", "files have")} not been swept for “${details.info.name}”.`;
    fill(
      foot,
      hint(text),
      button("Sweep known files", () => startJob("/class/sweep", { name })),
    );
  }

  /** @type {(index: number) => HTMLElement | null | undefined} */
  const stopAt = (index) => grid.children[index]?.querySelector(".stop");

  // The place is measured from the grid, since the panels above it may be open or closed.
  function notePlace() {
    if (listing)
      remember(listing.key, { top: scrollY ? grid.getBoundingClientRect().top : null, focused: lastFocused });
  }

  /** @param {Listing} shown */
  function restorePlace({ key }) {
    const { top, focused } = recall(key, { top: /** @type {number | null} */ (null), focused: -1 });
    if (top !== null) scrollBy(0, grid.getBoundingClientRect().top - top);
    stopAt(focused)?.focus({ preventScroll: true });
  }

  history.scrollRestoration = "manual";
  for (const event of ["scroll", "pagehide"]) addEventListener(event, notePlace);
  grid.addEventListener("focusin", () => {
    lastFocused = focusedIndex(grid);
    notePlace();
  });

  const focusedHit = () => listing?.hits[focusedIndex(grid)];
  /** @param {boolean} right */
  function markFocused(right) {
    const hit = focusedHit();
    if (hit?.markables.length === 1) moveFocus(grid, 1);
    if (hit) markHit(hit, right);
  }
  const [forward, back] = [() => moveFocus(grid, 1), () => moveFocus(grid, -1)];
  const keys = {
    j: forward,
    k: back,
    ArrowRight: forward,
    ArrowLeft: back,
    y: () => markFocused(true),
    n: () => markFocused(false),
    m() {
      const hit = focusedHit();
      if (hit) location.assign(likeAddress(hit));
    },
  };
  return { element, show, keys };
}

/** @type {(parameters: URLSearchParams) => Promise<Listing>} */
const firstPage = async (parameters) => ({
  ...(await fetchPage(String(parameters))),
  key: randomName(),
  count: null,
});

/** @param {string} query */
async function fetchPage(query) {
  const response = await request(`/api/search?${query}`);
  /** @type {Answer} */
  const { hits, markables, ...about } = await response.json();
  return {
    ...about,
    notices: noticesOf(response),
    hits: hits.map((hit, index) => ({ ...hit, markables: markables[index] })),
  };
}
