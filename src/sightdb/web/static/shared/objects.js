// A list of objects to mark, with their boxes. Marking never moves or removes a row.
import { button, h } from "./dom.js";
import { classLink } from "./inputs.js";
import { focusedIndex, moveFocus } from "./keys.js";
import { mark, onVerdicts, undo, verdictButtons, verdictOn, verdictWord } from "./marks.js";
import { boxLayer, crop, outlines } from "./pictures.js";

/**
 * Returns the list, the layer of boxes to lay over the frame, and the keys that work on them.
 * Marks are on whole tracks if `byTrack` is set; otherwise on boxes, with a button for the track.
 * @param {Still} frame
 * @param {Markable[]} objects
 * @param {boolean} byTrack
 */
export function objectList(frame, objects, byTrack) {
  const targets = objects.map((object) => (byTrack ? object : { ...object, track_id: null }));
  const boxes = outlines(objects, frame.size);
  /** @type {(index: number) => unknown} */
  const markTrack = (index) => objects[index]?.track_id && mark([objects[index]], false);

  const rows = objects.map((object, index) => {
    const state = h("small");
    const isHere = object.frame_id === frame.frame_id;
    const item = h(
      "li",
      { tabIndex: -1, className: "stop" },
      crop(isHere ? frame : { ...frame, frame_id: object.frame_id, time_s: null }, object.box),
      h("span", { className: "name" }, classLink(object.class), state),
      verdictButtons([targets[index]]),
      !byTrack && object.track_id && button("Wrong track", () => markTrack(index), { className: "small" }),
    );
    onVerdicts(item, () => {
      const word = verdictWord(verdictOn(object));
      item.dataset.mark = boxes[index].dataset.mark = word;
      state.textContent = [object.confidence?.toFixed(2), targets[index].track_id && "track", word]
        .filter(Boolean)
        .join(" · ");
    });
    for (const [event, isLit] of Object.entries({
      focusin: true,
      pointerenter: true,
      focusout: false,
      pointerleave: false,
    })) {
      item.addEventListener(event, () => boxes[index].classList.toggle("lit", isLit));
    }
    return item;
  });

  const list = h("ul", { className: "objects" }, rows);
  /** @type {(right: boolean) => unknown} */
  const markFocused = (right) => focusedIndex(list) >= 0 && mark([targets[focusedIndex(list)]], right);
  const keys = {
    j: () => moveFocus(list, 1),
    k: () => moveFocus(list, -1),
    y: () => markFocused(true),
    n: () => markFocused(false),
    t: () => markTrack(focusedIndex(list)),
    u: undo,
  };
  return {
    list,
    layer: boxLayer(boxes.filter((_, index) => objects[index].frame_id === frame.frame_id)),
    keys,
  };
}
