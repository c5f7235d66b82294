// Draws boxes on a frame: by dragging a mouse, by dragging a finger once that is asked for, or by keys.
import { button, h } from "../shared/dom.js";
import { report } from "../shared/messages.js";
import { outline, placed } from "../shared/pictures.js";

const SHORTEST_DRAG_PX = 6;
const KEY_STEP = 0.02;
/** @type {Record<string, number[]>} */
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

/** @type {(value: number, highest: number) => number} */
const within = (value, highest) => Math.max(0, Math.min(highest, value));

/**
 * Returns a surface to lay over the frame, and the button that starts a box on it.
 * @param {Size} size
 * @param {(box: Box) => void} finish
 */
export function drawingSurface(size, finish) {
  const surface = h("div", { className: "layer drawing" });
  // A click that comes from a key has no count.
  const start = button("Draw a box", (event) => (event.detail ? arm(!isArmed()) : drawByKeys()), {
    ariaPressed: "false",
  });
  const isArmed = () => start.ariaPressed === "true";

  /** While it is not armed, a finger scrolls the page. @param {boolean} armed */
  function arm(armed) {
    start.ariaPressed = String(armed);
    surface.classList.toggle("armed", armed);
    if (armed) surface.scrollIntoView({ block: "nearest" });
  }

  surface.onpointerdown = (down) => {
    if (down.button || (down.pointerType !== "mouse" && !isArmed())) return;
    const edges = surface.getBoundingClientRect();
    /** @type {(event: PointerEvent) => Box} */
    const boxTo = (event) => {
      const xs = [down, event].map(
        ({ clientX }) => size[0] * within((clientX - edges.left) / edges.width, 1),
      );
      const ys = [down, event].map(
        ({ clientY }) => size[1] * within((clientY - edges.top) / edges.height, 1),
      );
      return [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)];
    };
    const draft = surface.appendChild(outline(boxTo(down), size));
    surface.setPointerCapture(down.pointerId);
    surface.onpointermove = (event) => placed(draft, boxTo(event), size);
    surface.onpointerup = surface.onpointercancel = (up) => {
      surface.onpointermove = surface.onpointerup = surface.onpointercancel = null;
      draft.remove();
      const side = Math.min(Math.abs(up.clientX - down.clientX), Math.abs(up.clientY - down.clientY));
      if (up.type === "pointercancel" || side < SHORTEST_DRAG_PX) return;
      arm(false);
      finish(boxTo(up));
    };
  };

  function drawByKeys() {
    // In shares of the frame.
    let [corner, extent] = [
      [0.35, 0.35],
      [0.3, 0.3],
    ];
    /** @type {() => Box} */
    const box = () => [
      corner[0] * size[0],
      corner[1] * size[1],
      (corner[0] + extent[0]) * size[0],
      (corner[1] + extent[1]) * size[1],
    ];
    const draft = Object.assign(outline(box(), size), {
      tabIndex: 0,
      role: "application",
      ariaLabel: "New box",
    });
    draft.onblur = () => {
      draft.onblur = null;
      draft.remove();
      report("");
    };
    draft.onkeydown = (event) => {
      const step = ARROWS[event.key];
      if (!step && event.key !== "Enter" && event.key !== "Escape") return;
      event.preventDefault();
      if (!step) start.focus();
      else if (event.shiftKey)
        extent = extent.map((side, axis) =>
          Math.max(KEY_STEP, within(side + KEY_STEP * step[axis], 1 - corner[axis])),
        );
      else corner = corner.map((edge, axis) => within(edge + KEY_STEP * step[axis], 1 - extent[axis]));
      placed(draft, box(), size);
      if (event.key === "Enter") finish(box());
    };
    surface.appendChild(draft).focus();
    report("Arrow keys move the box, and with Shift resize it. Enter keeps it, and Escape drops it.");
  }

  return { surface, start };
}
