// One hit in the results, and the marking of what it shows.
import { button, h, hint, openDialog } from "../shared/dom.js";
import { baseName, clock, counted } from "../shared/format.js";
import { keyHelp, onKeys } from "../shared/keys.js";
import { mark, onVerdicts, verdictButtons, verdictOn, verdictWord } from "../shared/marks.js";
import { report } from "../shared/messages.js";
import { objectList } from "../shared/objects.js";
import { boxLayer, LARGE_PIXELS, outlines, picture, stage } from "../shared/pictures.js";
import { address } from "../shared/server.js";
import { NO_SUBJECT, searchAddress } from "./parameters.js";

const BOXES_SHOWN = 12;
const LABELS_SHOWN = 3;

/** The filters stay, but not the confidence, which means something else for an example. @param {Hit} hit */
export const likeAddress = (hit) =>
  searchAddress({ ...NO_SUBJECT, like: String(hit.frame_id), min_confidence: "", min_seconds: "" });

/** @param {Hit} hit */
export function tile(hit) {
  const shown = hit.detections.slice(0, BOXES_SHOWN);
  const boxes = outlines(shown, hit.size, LABELS_SHOWN);
  const score =
    hit.start_s === null ? hit.score.toFixed(2) : `${clock(hit.start_s)}–${clock(hit.end_s ?? 0)}`;
  const confidence = hit.markables.length ? new URLSearchParams(location.search).get("min_confidence") : null;
  const link = h(
    "a",
    {
      className: "stop",
      href: address("/frame", {
        id: hit.frame_id,
        class: hit.markables[0]?.class,
        min_confidence: confidence,
      }),
      title: hit.path,
    },
    h("div", { className: "well" }, stage(hit.size, picture(hit), boxLayer(boxes))),
    h("span", { className: "caption" }, h("span", {}, baseName(hit.path)), h("b", {}, score)),
  );
  const state = h("small");
  const similar = h("a", { href: likeAddress(hit), ariaLabel: "Similar pictures" }, "Similar");
  const buttons = hit.markables.length > 0 && verdictButtons(hit.markables, (right) => markHit(hit, right));
  const element = h(
    "article",
    { className: "tile" },
    link,
    h("div", { className: "caption" }, state, similar),
    buttons,
  );

  onVerdicts(element, () => {
    const words = new Set(hit.markables.map((object) => verdictWord(verdictOn(object))));
    element.dataset.mark = words.size === 1 ? [...words][0] : "";
    state.textContent = markingState(hit.markables);
    for (const [index, found] of shown.entries()) {
      boxes[index].dataset.mark = verdictWord(verdictOn({ ...found, frame_id: hit.frame_id }));
    }
  });
  return element;
}

/**
 * Marks a hit's only object. If it has several, the user says which.
 * @param {Hit} hit
 * @param {Verdict} right
 */
export function markHit(hit, right) {
  if (!hit.markables.length) return report("Only the boxes of a class can be marked, and this hit has none.");
  if (hit.markables.length === 1 || right === null) return mark(hit.markables, right);

  const { list, layer, keys } = objectList(hit, hit.markables, true);
  const view = h(
    "div",
    { className: "well large" },
    stage(hit.size, picture(hit, { pixels: LARGE_PIXELS }), layer),
  );
  // "All" is offered for each class, since a relation may be false though both of its objects are true.
  const forAll = [...Map.groupBy(hit.markables, (object) => object.class)]
    .filter(([, objects]) => objects.length > 1)
    .map(([name, objects]) =>
      button(`All ${objects.length} of “${name}” are ${verdictWord(right)}`, () =>
        mark(objects, right).then(() => dialog.close()),
      ),
    );
  const advice = hint("A mark says whether a box shows its class, and holds for every search.");
  const side = h(
    "div",
    {},
    advice,
    h("p", { className: "bar" }, forAll),
    list,
    keyHelp({ "j k": "move", y: "right", n: "wrong", u: "undo", Esc: "close" }),
  );
  const dialog = openDialog(`Which is ${verdictWord(right)}?`, h("div", { className: "split" }, view, side));
  // No row has the focus yet, so that a second press of the key marks nothing.
  return onKeys(dialog, keys);
}

/** Says what the buttons would mark, or what is marked. @param {Markable[]} objects */
function markingState(objects) {
  const words = objects.map((object) => verdictWord(verdictOn(object)));
  const noun = objects.every((object) => object.track_id) ? "track" : "box";
  if (objects.length < 2)
    return objects.map((object) => [`${object.class} ${noun}`, words[0]].filter(Boolean).join(": ")).join();
  const tallies = Map.groupBy(words.filter(Boolean), (word) => word)
    .entries()
    .map(([word, same]) => `${same.length} ${word}`);
  return [counted(objects.length, noun, noun === "box" ? "boxes" : "tracks"), ...tallies].join(", ");
}
