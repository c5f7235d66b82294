// Shows how good a class is: its latest evaluation, and how its latest refinement compared.
import { h, hint, section } from "../shared/dom.js";
import { counted, dateTime } from "../shared/format.js";

/** @param {ClassDetails} details */
export function accuracy({ info, precisions, precisions_version, refinement }) {
  const age =
    precisions_version === info.version ? "which is in use" : `while version ${info.version} is in use`;
  return [
    precisions.length > 0 &&
      section(
        "On labelled pictures",
        curves([precisions]),
        hint(`Measured for version ${precisions_version}, ${age}.`),
      ),
    refinement && section("Latest refinement", comparison(refinement)),
  ];
}

/** @param {Refinement} refinement */
function comparison(refinement) {
  const { ap_before, ap_after, compared_version, held_out, ap_objects } = refinement;
  const marks = `${refinement.right} right and ${counted(refinement.wrong, "wrong mark")}`;
  const outcome = refinement.accepted
    ? "It made a new version."
    : "It ranked the marks worse, and was dropped.";
  const summary = h("p", {}, `${dateTime(refinement.refined_at)}, on ${marks}. ${outcome}`);
  if (ap_before === null || ap_after === null) {
    return [
      summary,
      hint("Whether it helps is not known: that takes right and wrong marks on several pictures."),
    ];
  }
  const tested = `${counted(held_out, "held-out mark")}, ${ap_objects} of them right`;
  return [
    summary,
    curves([refinement.precisions_after, refinement.precisions_before]),
    h(
      "ul",
      { className: "legend" },
      h("li", {}, `Refined: AP ${ap_after.toFixed(2)}`),
      h("li", {}, `Version ${compared_version}, in use before: AP ${ap_before.toFixed(2)}`),
    ),
    refinement.is_conclusive
      ? hint(`From ${tested}.`)
      : h("p", { className: "warning" }, `Only ${tested}: too few to tell which is better.`),
  ];
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {...(Node | string)} children
 */
function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/** Plots lists of the precision at a recall of 1%, 2% and so on. @param {number[][]} lists */
function curves(lists) {
  const axes = [0, 0.5, 1].flatMap((tick) => [
    svg("path", { d: `M0 ${100 * tick}H160M${160 * tick} 0V100` }),
    svg("text", { x: -3, y: 102 - 100 * tick, "text-anchor": "end" }, String(tick)),
    svg("text", { x: 160 * tick, y: 108, "text-anchor": "middle" }, String(tick)),
  ]);
  const titles = [
    svg("text", { x: 80, y: 116, "text-anchor": "middle" }, "Recall"),
    svg("text", { transform: "translate(-16 50) rotate(-90)", "text-anchor": "middle" }, "Precision"),
  ];
  const lines = lists.map((precisions) =>
    svg("polyline", {
      points: precisions.map((precision, step) => `${1.6 * (step + 1)},${100 - 100 * precision}`).join(" "),
    }),
  );
  return svg(
    "svg",
    { viewBox: "-23 -5 190 124", role: "img", "aria-label": "Precision against recall" },
    ...axes,
    ...titles,
    ...lines,
  );
}
