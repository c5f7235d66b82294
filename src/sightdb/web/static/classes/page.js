// The page of one class: what it is, how good it is, and all that can be done to it.
import { button, fill, form, h, openDialog, section, table } from "../shared/dom.js";
import { apOf, counted, dateTime, quoted } from "../shared/format.js";
import { onJobEnd, startJob } from "../shared/jobs.js";
import { report } from "../shared/messages.js";
import { address, api } from "../shared/server.js";
import { accuracy } from "./accuracy.js";
import { markList } from "./marks.js";

/** @param {HTMLElement} main */
export async function show(main) {
  /** @param {string} [message] What was just done. Its button is gone, so the focus goes to the heading. */
  async function draw(message) {
    /** @type {ClassDetails} */
    const details = await api(address("/class", { name: new URLSearchParams(location.search).get("name") }));
    const { info, examples, runs } = details;
    document.title = `${info.name} · sightdb`;
    const heading = h("h1", { tabIndex: -1 }, info.name);
    const pictures = examples.map(({ jpeg }) => h("img", { src: `data:image/jpeg;base64,${jpeg}`, alt: "" }));
    const runRows = runs.map((run) => [
      dateTime(run.started_at),
      run.outcome,
      run.effort,
      run.objects,
      `${run.seconds.toFixed(1)} s`,
      run.dataset,
    ]);
    fill(
      main,
      heading,
      details.unswept_files > 0 &&
        h(
          "p",
          { className: "warning" },
          `This version has not been swept on ${counted(details.unswept_files, "file")}, so searches do not use it there yet.`,
        ),
      actions(details, draw),
      h("div", { className: "columns" }, facts(details), accuracy(details)),
      await markList(details),
      pictures.length > 0 && section("Examples", h("div", { className: "bar examples" }, pictures)),
      versions(details, draw),
      runs.length > 0 &&
        section(
          "Training runs",
          table("Training runs", ["Started", "Outcome", "Effort", "Objects", "Took", "From"], runRows),
        ),
    );
    if (!message) return;
    report(message);
    heading.focus();
  }
  onJobEnd(() => draw());
  await draw();
}

/** @param {ClassDetails} details */
function facts({ info, entity }) {
  const entries = Object.entries({
    Entity: entity?.name ? `${entity.name} (${entity.mid})` : info.mid,
    Description: entity?.description,
    Engine: info.engine,
    Checkpoint: info.checkpoint,
    Version: info.version,
    AP: apOf(info),
    Warning: info.flag,
  });
  return h(
    "dl",
    {},
    entries.map(([term, value]) => Boolean(value) && [h("dt", {}, term), h("dd", {}, value)]),
  );
}

/**
 * @param {ClassDetails} details
 * @param {(message: string) => Promise<void>} redraw
 */
function actions(details, redraw) {
  const { name } = details.info;
  const undo = () =>
    api("/class/undo", { name }).then(() =>
      redraw("The refinement is undone. Searches follow after a sweep."),
    );
  return h(
    "p",
    { className: "bar" },
    h(
      "a",
      { className: "button primary", href: address("/", { q: `${quoted(name)}[only]` }) },
      "Review its hits",
    ),
    button("Refine on the marks", () => startJob("/class/refine", { name })),
    details.is_refined && button("Undo the refinement", undo),
    button("Sweep known files", () => startJob("/class/sweep", { name })),
    button("Rename", () => askName(name, redraw)),
    button("Delete", () => confirmDeletion(details)),
  );
}

/**
 * @param {string} name
 * @param {(message: string) => Promise<void>} redraw
 */
function askName(name, redraw) {
  const input = h("input", { value: name, required: true, className: "wide", ariaLabel: "New name" });
  async function rename() {
    /** @type {ClassInfo} */
    const info = await api("/class/rename", { name, new_name: input.value });
    dialog.close();
    history.replaceState(null, "", address("/class", { name: info.name }));
    await redraw("Renamed. It keeps its detections, marks and versions.");
  }
  const dialog = openDialog(
    `Rename “${name}”`,
    form(rename, input, h("button", { type: "submit", className: "primary" }, "Save the name")),
  );
  input.select();
  input.focus();
}

/** @param {ClassDetails} details */
async function confirmDeletion({ info: { name }, versions, right_marks, wrong_marks }) {
  const { detections } = await api(address("/class/detections", { name }));
  const lost = [
    counted(versions.length, "version"),
    counted(detections, "detection"),
    counted(right_marks + wrong_marks, "mark"),
  ];
  const remove = () =>
    api(address("/class", { name }), null, "DELETE").then(() => location.replace("/classes"));
  const text = h(
    "p",
    {},
    `Its ${new Intl.ListFormat("en-GB").format(lost)} go with it, and cannot be brought back. Your files stay.`,
  );
  openDialog(`Delete “${name}”?`, text, button("Delete for good", remove, { className: "danger" }));
}

/**
 * @param {ClassDetails} details
 * @param {(message: string) => Promise<void>} redraw
 */
function versions({ info: { name }, versions: listed }, redraw) {
  /** @type {(version: number) => Promise<void>} */
  const restore = (version) =>
    api("/class/restore", { name, version }).then(() =>
      redraw(`Version ${version} is back, as a new version. Searches follow after a sweep.`),
    );
  const rows = listed.toReversed().map((entry) => [
    entry.version,
    dateTime(entry.created_at),
    entry.refined_from ? `refined from version ${entry.refined_from}` : entry.source,
    apOf(entry),
    entry.active
      ? "In use"
      : button("Restore", () => restore(entry.version), {
          className: "small",
          ariaLabel: `Restore version ${entry.version}`,
        }),
  ]);
  return section("Versions", table("Versions", ["Version", "Made", "From", "AP", "State"], rows));
}
