// The page of one frame: its objects and their marks, its file, and its video.
import { button, fill, h, hint } from "../shared/dom.js";
import { baseName, clock } from "../shared/format.js";
import { confidenceSlider, DEFAULT_CONFIDENCE } from "../shared/inputs.js";
import { keyHelp, onKeys } from "../shared/keys.js";
import { loadVerdicts } from "../shared/marks.js";
import { report } from "../shared/messages.js";
import { objectList } from "../shared/objects.js";
import { iou, LARGE_PIXELS, picture, stage } from "../shared/pictures.js";
import { address, api, download } from "../shared/server.js";
import { player } from "./player.js";
import { teachingPanel } from "./teaching.js";
import { timeline } from "./timeline.js";

const LABELS_PER_OBJECT = 3;

/** @param {HTMLElement} main */
export async function show(main) {
  const parameters = new URLSearchParams(location.search);
  const id = Number(parameters.get("id"));
  const sought = parameters.get("class");
  let confidence = parameters.get("min_confidence") ?? DEFAULT_CONFIDENCE;
  /** @type {() => Promise<Frame>} */
  const load = () => api(address(`/frames/${id}`, { min_confidence: confidence }));
  const frame = await load();
  const name = baseName(frame.path);
  document.title = `${name} · sightdb`;

  const [boxes, rows] = [h("div"), h("div")];
  const view = stage(frame.size, picture(frame, { pixels: LARGE_PIXELS, alt: name }), boxes);
  const teaching = teachingPanel(frame, view, redraw);
  const video = frame.time_s === null ? null : player(frame, view);
  const times = video && timeline(frame.duration_s ?? 0, video);
  const slider = confidenceSlider((value) => {
    confidence = value;
    history.replaceState(null, "", address("/frame", { id, class: sought, min_confidence: value }));
    return redraw();
  });
  slider.set(confidence);

  /** @type {Record<string, () => unknown>} */
  const keys = {};
  /** @param {Frame} shown */
  function draw(shown) {
    const objects = objectsOf(shown, sought);
    const { list, layer, keys: listKeys } = objectList(shown, objects, false);
    Object.assign(keys, listKeys);
    fill(boxes, layer);
    fill(rows, objects.length ? list : hint("Nothing was found at this confidence."));
    times?.show(shown, confidence);
    loadVerdicts(objects);
  }
  async function redraw() {
    const asked = confidence;
    const shown = await load();
    if (asked === confidence) draw(shown);
  }

  const side = h(
    "div",
    {},
    h("h1", {}, name, frame.time_s !== null && ` at ${clock(frame.time_s)}`),
    fileActions(frame),
    slider.element,
    rows,
    teaching,
    keyHelp({ "j k": "move", y: "right", n: "wrong", ...(video && { t: "wrong track" }), u: "undo" }),
  );
  const left = h("div", {}, h("div", { className: "well large" }, view), video?.controls, times?.element);
  main.append(h("div", { className: "split" }, left, side));
  draw(frame);
  // A mark changes the timeline, but must leave the rows where they are.
  if (times) addEventListener("marked", async () => times.show(await load(), confidence));
  onKeys(document.body, keys);
}

/** @param {Frame} frame */
function fileActions({ frame_id, path }) {
  const shown = h("input", { value: path, readOnly: true, ariaLabel: "Path", className: "wide" });
  function copy() {
    shown.select();
    // `navigator.clipboard` is absent under plain HTTP, as on a phone.
    report(document.execCommand("copy") ? "The path is copied." : "The path is selected, for you to copy.");
  }
  const similar = h("a", { className: "button", href: address("/", { like: frame_id }) }, "More like this");
  return [
    h("p", { className: "bar" }, shown, button("Copy path", copy)),
    h(
      "p",
      { className: "bar" },
      similar,
      button("Download original", () => download(`/api/frames/${frame_id}/original`)),
    ),
  ];
}

/**
 * Returns the boxes of the class that the user came for, the best few labels of each object, and then the
 * marked boxes that are not among those.
 * @param {Frame} frame
 * @param {string | null} sought
 */
function objectsOf({ frame_id, detections, track_ids, marks }, sought) {
  /** @type {Markable[]} */
  const all = detections.map((found, index) => ({ ...found, frame_id, track_id: track_ids[index] }));
  const objects = all.filter((found) => found.class === sought);
  for (const found of all.filter((other) => other.class !== sought)) {
    if (objects.filter((other) => iou(other.box, found.box) > 0.7).length < LABELS_PER_OBJECT)
      objects.push(found);
  }
  const unlisted = marks.filter(
    (mark) => !objects.some((other) => other.class === mark.class && iou(other.box, mark.box) > 0.5),
  );
  return [...objects, ...unlisted.map((mark) => ({ frame_id, class: mark.class, box: mark.box }))];
}
