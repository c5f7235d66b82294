// The list of classes, and the page of one class.
import { address, api, button, classLink, h, dateTime, quoted, report, fixed, table } from "./common.js";

const LISTED = 200;

const measuredAp = (info) => (info.ap === null ? "" : `${fixed(info.ap)} on ${info.ap_objects} objects`);

export async function classList(main, params) {
  const input = h("input", { type: "search", value: params.get("words") ?? "", placeholder: "Find classes", "aria-label": "Find classes" });
  const found = h("div");
  async function show() {
    const words = input.value, classes = await api(address("/classes", { words, limit: LISTED }));
    if (words !== input.value) return;
    history.replaceState(null, "", address("/classes", { words }));
    const rows = classes.map((info) => [classLink(info.name), info.mid, info.engine, info.version, measuredAp(info), info.flag]);
    const more = classes.length === LISTED ? `These are the first ${LISTED}; type to find others.` : "";
    found.replaceChildren(table(["Class", "Entity", "Engine", "Version", "AP", "Flag"], rows), h("p", { className: "hint" }, more));
  }
  input.oninput = show;
  main.append(h("div", { className: "bar" }, input), found);
  await show();
}

export async function classPage(main, params) {
  const details = await api(address("/class", { name: params.get("name") })), { info, entity } = details, { name } = info;
  const reload = async (text) => {
    await classPage(main, params);
    report(text);
  };
  async function refine() {
    report("Refining…");
    const result = await api("/class/refine", { name });
    const measured = result.held_out
      ? `AP on ${result.held_out} held-out marks, ${result.ap_objects} of them right: ${fixed(result.ap_before)} unrefined, ${fixed(result.ap_after)} refined.`
      : "Too few marks of both kinds to hold any out.";
    await reload(result.accepted
      ? `Refined. ${measured} Sweep again to apply it.`
      : `A new version would rank the marks worse, so the class stays as it was. ${measured}`);
  }
  const facts = {
    Entity: entity ? `${entity.name} (${entity.mid})` : info.mid, Description: entity?.description, Engine: info.engine,
    Checkpoint: info.checkpoint, Version: info.version, AP: measuredAp(info), Flag: info.flag,
    Marks: `${details.right_marks} right, ${details.wrong_marks} wrong`,
  };
  const actions = h("p", { className: "bar" },
    h("a", { className: "button main", href: address("/", { q: `${quoted(name)}[only]` }) }, "Review its hits"),
    button("Refine on the marks", refine, { disabled: !details.right_marks }),
    details.is_refined && button("Undo the refinement", () => api("/class/undo", { name }).then(() => reload("Undone. Sweep again to apply it."))),
    button("Sweep known files", () => api("/class/sweep", { name }).then(() => (location.href = "/sweeps"))));
  const listed = Object.entries(facts).flatMap(([term, value]) => (value ? [h("dt", {}, term), h("dd", {}, value)] : []));
  const examples = details.examples.map(({ jpeg }) => h("img", { src: `data:image/jpeg;base64,${jpeg}`, alt: "" }));
  const runs = details.runs.map((run) => [run.run_id, dateTime(run.started_at), run.outcome, run.effort, run.objects, `${run.seconds.toFixed(1)} s`, run.dataset]);
  const section = (title, has, content) => h("section", {}, h("h2", {}, title), has ? content : h("p", { className: "hint" }, "None."));
  main.replaceChildren(h("h1", {}, name), actions,
    h("div", { className: "columns" }, h("dl", {}, listed), section("Precision against recall", details.precisions.length, curve(details.precisions))),
    section("Examples", examples.length, h("div", { className: "examples" }, examples)),
    section("Training runs", runs.length, table(["Run", "Started", "Outcome", "Effort", "Objects", "Took", "From"], runs)));
}

function curve(precisions) {
  const svg = (tag, attributes, text = "") => {
    const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    element.textContent = text;
    return element;
  };
  const plot = svg("svg", { viewBox: "-14 -5 182 118", role: "img", "aria-label": "Precision against recall" });
  for (const tick of [0, 0.5, 1]) {
    plot.append(svg("path", { d: `M0 ${100 * tick}H160M${160 * tick} 0V100` }), svg("text", { x: -3, y: 102 - 100 * tick, "text-anchor": "end" }, tick),
      svg("text", { x: 160 * tick, y: 109, "text-anchor": "middle" }, tick));
  }
  plot.append(svg("polyline", { points: precisions.map((precision, step) => `${1.6 * (step + 1)},${100 - 100 * precision}`).join(" ") }));
  return plot;
}
