// Gathers boxes over several frames, and teaches a class with them.
import { button, fill, form, h, hint, section } from "../shared/dom.js";
import { baseName, counted } from "../shared/format.js";
import { classNames, suggestions } from "../shared/inputs.js";
import { onJobEnd, startJob } from "../shared/jobs.js";
import { mark, verdictOn } from "../shared/marks.js";
import { recall, remember } from "../shared/memory.js";
import { crop, outline } from "../shared/pictures.js";
import { address } from "../shared/server.js";
import { drawingSurface } from "./drawing.js";

/** @type {() => DrawnBox[]} */
const gathered = () => recall("boxes", []);

/**
 * @param {Frame} frame
 * @param {HTMLElement} view The stage that shows the frame.
 * @param {() => Promise<void>} redrawObjects
 */
export function teachingPanel({ frame_id, path, time_s, size }, view, redrawObjects) {
  const name = h("input", {
    value: recall("class name", ""),
    required: true,
    className: "wide",
    placeholder: "A new or an existing class",
    ariaLabel: "Class of the drawn boxes",
  });
  name.oninput = () => remember("class name", name.value);
  const { surface, start } = drawingSurface(size, (box) => {
    keep([...gathered(), { frame_id, path, time_s, size, box }]);
    if (!matchMedia("(hover: none)").matches) name.focus();
  });
  const outlines = h("div", { className: "layer drawn" });
  view.append(outlines, surface);

  const [count, crops] = [hint(), h("div", { className: "bar" })];
  const similar = h("a", { className: "button" }, "Find more like the last");
  const teachButton = h("button", { type: "submit", className: "primary" }, "Teach");
  const actions = h(
    "div",
    {},
    count,
    crops,
    form(teach, name, suggestions(name, classNames), teachButton),
    h(
      "p",
      { className: "bar" },
      button("Only mark as missed", markAsMissed),
      similar,
      button("Discard", () => keep([])),
    ),
  );

  /** @param {DrawnBox[]} boxes */
  function keep(boxes) {
    remember("boxes", boxes);
    actions.hidden = !boxes.length;
    const pictures = new Set(boxes.map((drawn) => drawn.frame_id)).size;
    count.textContent = `${counted(boxes.length, "box", "boxes")} from ${counted(pictures, "picture")}. They stay while you open other pictures; click one to drop it.`;
    fill(
      outlines,
      boxes.filter((drawn) => drawn.frame_id === frame_id).map((drawn) => outline(drawn.box, size)),
    );
    fill(
      crops,
      boxes.map((drawn, index) =>
        button(crop(drawn, drawn.box), () => keep(boxes.toSpliced(index, 1)), {
          className: "quiet",
          ariaLabel: `Drop the box in ${baseName(drawn.path)}`,
        }),
      ),
    );
    const last = boxes.at(-1);
    if (last) similar.href = address("/", { like: last.frame_id, box: last.box.map(Math.round).join() });
  }

  async function teach() {
    const boxes = gathered();
    const { job_id } = await startJob("/class/teach", { name: name.value, boxes });
    remember(job_id, boxes);
    keep([]);
  }
  // Boxes that could not be learnt come back.
  onJobEnd((job) => {
    if (job.error) keep([...recall(job.job_id, []), ...gathered()]);
    return job.kind === "sweep" && redrawObjects();
  });

  async function markAsMissed() {
    if (!name.reportValidity()) return;
    const objects = gathered().map((drawn) => ({
      frame_id: drawn.frame_id,
      box: drawn.box,
      class: name.value,
    }));
    await mark(objects, true);
    if (!objects.every(verdictOn)) return;
    keep([]);
    await redrawObjects();
  }

  keep(gathered());
  return section(
    "Teach",
    h("p", { className: "bar" }, start, h("span", { className: "hint" }, "or drag one")),
    actions,
  );
}
