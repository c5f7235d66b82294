// Shows frames, boxes on them, and crops of them.
import { h } from "./dom.js";
import { sentence } from "./format.js";
import { placeLabels } from "./labels.js";
import { address, request } from "./server.js";

export const LARGE_PIXELS = 2_000_000;
const COLOURS = 5;

const resized = new ResizeObserver((entries) => {
  for (const { target } of entries) placeLabels(/** @type {HTMLElement} */ (target));
});

/**
 * Returns a frame's picture. If that cannot be had, the reason takes its place.
 * @param {FrameAddress} frame
 * @param {{ pixels?: number, alt?: string }} [options]
 */
export function picture(frame, { pixels, alt = "" } = {}) {
  // Ids start again in each store, so the address also names the file, for the browser's cache.
  const src = address(`/api/frames/${frame.frame_id}/picture`, { pixels, of: frame.path, at: frame.time_s });
  const image = h("img", { loading: "lazy", src, alt, draggable: false });
  image.onerror = () =>
    request(src).catch((error) =>
      image.replaceWith(h("p", { className: "unavailable" }, sentence(error.message))),
    );
  return image;
}

/**
 * Returns a holder that keeps a frame's shape in any space, so that boxes can be placed on it in percent.
 * @param {Size} size
 * @param {...Child} children
 */
export function stage([width, height], ...children) {
  const element = h("div", { className: "stage" }, children);
  element.style.setProperty("--shape", String(width / height));
  return element;
}

/**
 * Puts an element over a box, in a parent that stands for the whole size.
 * @template {HTMLElement} Placed
 * @param {Placed} element
 * @param {Box} box
 * @param {Size} size
 */
export function placed(element, [x0, y0, x1, y1], [width, height]) {
  /** @type {(length: number, whole: number) => string} */
  const percent = (length, whole) => `${(100 * length) / whole}%`;
  const [left, top] = [percent(x0, width), percent(y0, height)];
  Object.assign(element.style, {
    left,
    top,
    width: percent(x1 - x0, width),
    height: percent(y1 - y0, height),
  });
  return element;
}

/** @type {(box: Box, size: Size, label?: string) => HTMLElement} */
export const outline = (box, size, label) =>
  placed(h("div", { className: "box" }, label && h("span", {}, label)), box, size);

/**
 * Returns the outlines of objects, in a colour for each class.
 * @param {Labelled[]} objects
 * @param {Size} size
 * @param {number} [labelled] How many of the first get a label.
 */
export function outlines(objects, size, labelled = objects.length) {
  const classes = [...new Set(objects.map((object) => object.class))];
  return objects.map((object, index) => {
    const label = [object.class, object.confidence?.toFixed(2)].filter(Boolean).join(" ");
    const element = outline(object.box, size, index < labelled ? label : "");
    element.dataset.colour = String(classes.indexOf(object.class) % COLOURS);
    return element;
  });
}

/** Returns a layer for a stage, in which the boxes' labels keep apart. @param {HTMLElement[]} boxes */
export function boxLayer(boxes) {
  const layer = h("div", { className: "layer", ariaHidden: "true" }, boxes);
  resized.observe(layer);
  return layer;
}

/**
 * Returns a small square picture of a box.
 * @param {Still} frame
 * @param {Box} box
 */
export function crop(frame, [x0, y0, x1, y1]) {
  const side = 1.1 * Math.max(x1 - x0, y1 - y0);
  const [left, top] = [(side - x0 - x1) / 2, (side - y0 - y1) / 2];
  const [width, height] = frame.size;
  const image = placed(
    picture(frame, { pixels: LARGE_PIXELS }),
    [left, top, left + width, top + height],
    [side, side],
  );
  return h("span", { className: "crop" }, image);
}

/** Returns the intersection of two boxes over their union. @type {(a: Box, b: Box) => number} */
export function iou(a, b) {
  /** @type {(axis: number) => number} */
  const side = (axis) => Math.max(0, Math.min(a[axis + 2], b[axis + 2]) - Math.max(a[axis], b[axis]));
  /** @type {(box: Box) => number} */
  const area = (box) => (box[2] - box[0]) * (box[3] - box[1]);
  return (side(0) * side(1)) / (area(a) + area(b) - side(0) * side(1));
}
