import { address, api, button, classLink, h, moment, quoted, report, share, table } from "./common.js";

const LISTED = 200;

export async function classList(main, asked) {
  const input = h("input", { type: "search", value: asked.get("words") ?? "", placeholder: "Find classes", "aria-label": "Find classes" });
  const found = h("div");
  async function show() {
    const words = input.value, classes = await api(address("/classes", { words, limit: LISTED }));
    if (words !== input.value) return;
    history.replaceState(null, "", address("/classes", { words }));
    const rows = classes.map((own) => [classLink(own.name), own.mid, own.engine, own.version, share(own.ap), own.flag]);
    const more = classes.length === LISTED ? `These are the first ${LISTED}; type to find others.` : "";
    found.replaceChildren(table(["Class", "Entity", "Engine", "Version", "AP", "Flag"], rows), h("p", { className: "hint" }, more));
  }
  input.oninput = show;
  main.append(h("div", { className: "bar" }, input), found);
  await show();
}

export async function classPage(main, asked) {
  const own = await api(address("/class", { name: asked.get("name") })), { info, entity } = own, { name } = info;
  const again = async (text) => {
    await classPage(main, asked);
    report(text);
  };
  async function refine() {
    report("Refining…");
    const done = await api("/class/refine", { name });
    const measured = done.held_out
      ? `AP on ${done.held_out} held-out marks: ${share(done.ap_before)} unrefined, ${share(done.ap_after)} refined.`
      : "Too few marks of both kinds to hold any out.";
    await again(`Refined. ${measured} Sweep again to apply it.`);
  }
  const facts = {
    Entity: entity ? `${entity.name} (${entity.mid})` : info.mid, Description: entity?.description, Engine: info.engine,
    Checkpoint: info.checkpoint, Version: info.version, AP: share(info.ap), Flag: info.flag,
    Marks: `${own.right_marks} right, ${own.wrong_marks} wrong`,
  };
  const actions = h("p", { className: "bar" },
    h("a", { className: "button main", href: address("/", { q: `${quoted(name)}[only]` }) }, "Review its hits"),
    button("Refine on the marks", refine, { disabled: !own.right_marks }),
    own.is_refined && button("Undo the refinement", () => api("/class/undo", { name }).then(() => again("Undone. Sweep again to apply it."))),
    button("Sweep known files", () => api("/class/sweep", { name }).then(() => (location.href = "/sweeps"))));
  const listed = Object.entries(facts).flatMap(([term, value]) => (value ? [h("dt", {}, term), h("dd", {}, value)] : []));
  const examples = own.examples.map(({ jpeg }) => h("img", { src: `data:image/jpeg;base64,${jpeg}`, alt: "" }));
  const runs = own.runs.map((run) => [run.run_id, moment(run.started_at), run.outcome, run.effort, run.objects, `${run.seconds.toFixed(1)} s`, run.dataset]);
  const section = (title, has, content) => h("section", {}, h("h2", {}, title), has ? content : h("p", { className: "hint" }, "None."));
  main.replaceChildren(h("h1", {}, name), actions,
    h("div", { className: "columns" }, h("dl", {}, listed), section("Precision against recall", own.precisions.length, curve(own.precisions))),
    section("Examples", examples.length, h("div", { className: "examples" }, examples)),
    section("Training runs", runs.length, table(["Run", "Started", "Outcome", "Effort", "Objects", "Took", "From"], runs)));
}

function curve(precisions) {
  const made = (tag, attributes, text = "") => {
    const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    element.textContent = text;
    return element;
  };
  const plot = made("svg", { viewBox: "-14 -5 182 118", role: "img", "aria-label": "Precision against recall" });
  for (const tick of [0, 0.5, 1]) {
    plot.append(made("path", { d: `M0 ${100 * tick}H160M${160 * tick} 0V100` }), made("text", { x: -3, y: 102 - 100 * tick, "text-anchor": "end" }, tick),
      made("text", { x: 160 * tick, y: 109, "text-anchor": "middle" }, tick));
  }
  plot.append(made("polyline", { points: precisions.map((own, step) => `${1.6 * (step + 1)},${100 - 100 * own}`).join(" ") }));
  return plot;
}
