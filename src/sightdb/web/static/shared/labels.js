// Places the labels of boxes where they cover neither one another nor a small object.

/** @typedef {{ left: number, top: number, width: number, height: number }} Rectangle */

const ROWS_TRIED = 4;

/** @type {(a: Rectangle, b: Rectangle) => number} */
function sharedArea(a, b) {
  const width = Math.min(a.left + a.width, b.left + b.width) - Math.max(a.left, b.left);
  const height = Math.min(a.top + a.height, b.top + b.height) - Math.max(a.top, b.top);
  return Math.max(0, width) * Math.max(0, height);
}

/**
 * Returns places for a label within `area`, best first: above its box, inside it, below it, or beside it.
 * @param {Rectangle} box
 * @param {Rectangle} label
 * @param {Rectangle} area
 */
function candidates(box, { width, height }, area) {
  const [right, bottom] = [box.left + box.width, box.top + box.height];
  const corners = Array.from({ length: ROWS_TRIED }, (_, row) => row * height).flatMap((shift) => [
    [box.left, box.top - height - shift],
    [box.left, box.top + shift],
    [box.left, bottom + shift],
    [right - width, box.top - height - shift],
    [right, box.top + shift],
    [box.left - width, box.top + shift],
  ]);
  return corners.map(([left, top]) => ({
    left: Math.max(area.left, Math.min(left, area.left + area.width - width)),
    top: Math.max(area.top, Math.min(top, area.top + area.height - height)),
    width,
    height,
  }));
}

/**
 * Moves each label in a layer of boxes. Earlier boxes choose first.
 * @param {HTMLElement} layer
 */
export function placeLabels(layer) {
  const area = layer.getBoundingClientRect();
  const items = [.../** @type {NodeListOf<HTMLElement>} */ (layer.querySelectorAll(".box > span"))].map(
    (element) => ({
      element,
      label: element.getBoundingClientRect(),
      box: /** @type {HTMLElement} */ (element.parentElement).getBoundingClientRect(),
    }),
  );
  /** @type {Rectangle[]} */
  const taken = [];
  // Covering a label is worst. Covering a box costs the share of it that is hidden, of which a little is free.
  /** @type {(place: Rectangle) => number} */
  const cost = (place) =>
    taken.reduce((sum, other) => sum + sharedArea(place, other), 0) +
    items.reduce(
      (sum, { box }) => sum + Math.max(0, sharedArea(place, box) / (box.width * box.height || 1) - 0.12),
      0,
    );
  for (const { element, label, box } of items) {
    const places = candidates(box, label, area);
    const costs = places.map(cost);
    const best = places[costs.indexOf(Math.min(...costs))];
    taken.push(best);
    Object.assign(element.style, { left: `${best.left - box.left}px`, top: `${best.top - box.top}px` });
  }
}
