// The search page: a query, and a grid of hits that keys can mark.
import {
  address, api, baseName, boxOf, button, clock, completion, h, keyHelp, moveFocus, onKeys, pictureOf, quoted, report, slider, stage,
} from "./common.js";

const LAST_TERM = /^(.*(?:\b(?:and|or|not|above|below|inside|near|left of|right of)\s+|\(\s*))?"?(.*)$/i;
const KEYWORD = /\b(and|or|not|above|below|inside|near|of)\b|[^\p{L}\p{N} -]/iu;
const asTerm = (name) => (KEYWORD.test(name) ? quoted(name) : name);

export async function searchPage(main, params) {
  const state = { q: params.get("q") ?? "", like: params.get("like"), box: params.get("box"), min_confidence: params.get("min_confidence"), min_seconds: params.get("min_seconds") };
  const input = h("input", { type: "search", value: state.q, placeholder: "person above horse and not car", "aria-label": "Query", autofocus: !state.q && !state.like });
  const grid = h("div", { className: "grid" }), foot = h("p", { className: "foot" });
  const split = (text) => LAST_TERM.exec(text).slice(1).map((part) => part ?? "");
  const names = completion(input, split, asTerm);
  const form = h("form", { className: "bar" }, input, names, h("button", { className: "main" }, "Search"));
  form.append(slider(state.min_confidence ?? 0.3, (value) => run({ min_confidence: value })));
  const seconds = h("input", { type: "number", min: 0, step: "any", value: state.min_seconds ?? "", title: "Only objects that a video shows for so long" });
  seconds.onchange = () => run({ min_seconds: seconds.value });
  form.append(h("label", { className: "slider" }, "Seconds", seconds));
  form.onsubmit = (event) => {
    event.preventDefault();
    location.href = address("/", { q: input.value, min_confidence: state.min_confidence, min_seconds: seconds.value });
  };
  const help = keyHelp({ "j k": "move", y: "right", n: "wrong", u: "undo", m: "more like this", "↵": "open", "/": "search" });
  main.append(form, help, grid, foot);

  let latestRequest = 0, undo = [];
  async function run(changes = {}, after = null) {
    Object.assign(state, changes);
    history.replaceState(null, "", address("/", state));
    if (!state.q && !state.like) return welcome(foot);
    const request = ++latestRequest;
    const page = await api(address("/search", { ...state, after })).catch((error) => {
      if (request !== latestRequest) return;
      if (!after) [grid, foot].forEach((part) => part.replaceChildren());
      if (error.position !== undefined) {
        input.focus();
        input.setSelectionRange(error.position, input.value.length);
      }
      throw error;
    });
    if (request !== latestRequest) return;
    report(remarks(page));
    if (state.min_confidence === null && (page.phrases.length || page.by_appearance)) form.querySelector("output").value = "auto";
    const isClass = (found) => !page.phrases.includes(found.class) && !(page.by_appearance && found.class === "similar");
    for (const hit of page.hits) hit.markable = hit.detections.find(isClass);
    if (!after) grid.replaceChildren();
    grid.append(...page.hits.map(tile));
    const end = grid.children.length ? "" : "No matches. Try a lower confidence.";
    foot.replaceChildren(page.next ? button("More", () => run({}, page.next)) : end);
  }

  function tile(hit) {
    const picture = h("img", { src: pictureOf(hit), alt: "", loading: "lazy" });
    const boxes = hit.detections.slice(0, 8).map((found, index) => boxOf(found, hit.size, index ? "" : "first"));
    const when = hit.time_s === null ? "" : `${clock(hit.start_s)}–${clock(hit.end_s)}`;
    const caption = h("span", { className: "caption" }, h("span", {}, baseName(hit.path)), h("b", {}, when || hit.score.toFixed(2)));
    const href = address("/frame", { id: hit.frame_id, min_confidence: state.min_confidence });
    const link = h("a", { className: "tile", href, title: hit.path }, h("div", { className: "well" }, stage(hit.size, picture, boxes)), caption);
    return Object.assign(link, { hit });
  }

  const focused = () => document.activeElement.closest(".tile");
  async function mark(right) {
    const link = focused(), found = link?.hit.markable;
    if (!found) return;
    moveFocus([...grid.children], 1);
    const { mark_id } = await api("/marks", { frame_id: link.hit.frame_id, name: found.class, box: found.box, right });
    link.dataset.mark = right ? "right" : "wrong";
    undo = [...undo.filter(([other]) => other !== link), [link, mark_id]]; // A new mark replaces the tile's last.
  }
  async function undoMark() {
    const [link, markId] = undo.pop() ?? [];
    if (!link) return report("Nothing to undo.");
    await api(`/marks/${markId}`, null, "DELETE");
    delete link.dataset.mark;
    link.focus();
  }
  const move = (step) => () => moveFocus([...grid.children], step);
  onKeys({
    j: move(1), k: move(-1), ArrowRight: move(1), ArrowLeft: move(-1), y: () => mark(true), n: () => mark(false), u: undoMark,
    m: () => focused() && (location.href = address("/", { like: focused().hit.frame_id })),
    "/": () => input.select(),
  });
  await run();
}

function remarks({ phrases, is_partial }) {
  const searched = phrases.length ? `Searched for ${phrases.map(quoted).join(" and ")} as free text. ` : "";
  return searched + (is_partial ? "Some files have no embeddings, and were not searched; sightdb index adds theirs." : "");
}

async function welcome(foot) {
  const classes = await api("/classes?limit=30");
  const links = classes.map(({ name }) => h("a", { className: "chip", href: address("/", { q: asTerm(name) }) }, name));
  foot.replaceChildren(...(links.length ? links : ["Nothing is indexed yet. Run: sightdb index ~/Pictures"]));
}
