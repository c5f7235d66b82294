// Marks objects and undoes that. The server says what is marked; each request waits for the one before.
import { button, h } from "./dom.js";
import { counted } from "./format.js";
import { randomName, recall, remember } from "./memory.js";
import { report, reportError } from "./messages.js";
import { api } from "./server.js";

/** @typedef {{ name: string, objects: Markable[], right: Verdict }} Action */

const UNDO_DEPTH = 100;
const OBJECTS_PER_REQUEST = 1000;

/** @type {Map<string, { object: Markable, verdict: Verdict }>} */
const known = new Map();
let lastRequest = Promise.resolve();

/** @type {(object: Markable) => string} */
const keyOf = (object) => JSON.stringify([object.frame_id, object.class, object.box]);

/** @type {() => Action[]} */
const actions = () => recall("actions", []);

/** @type {(object: Markable) => Verdict} */
export const verdictOn = (object) => known.get(keyOf(object))?.verdict ?? null;

/** @type {(verdict: Verdict) => string} */
export const verdictWord = (verdict) => (verdict === null ? "" : verdict ? "right" : "wrong");

/**
 * Calls `draw` now, and whenever verdicts change while `element` is in the document.
 * @param {Element} element
 * @param {() => void} draw
 */
export function onVerdicts(element, draw) {
  element.classList.add("shows-verdicts");
  element.addEventListener("verdicts", draw);
  draw();
}

/** Learns how objects are marked. @type {(objects: Markable[]) => Promise<void>} */
export const loadVerdicts = (objects) => inTurn(() => refresh(objects));

/**
 * Marks objects as one action, or with null removes their marks.
 * @param {Markable[]} objects
 * @param {Verdict} right
 */
export function mark(objects, right) {
  return inTurn(async () => {
    const last = actions().at(-1);
    const isRepeat = JSON.stringify([last?.objects, last?.right]) === JSON.stringify([objects, right]);
    if (isRepeat && objects.every((object) => verdictOn(object) === right)) return;
    // It is noted first: a request that gets no answer may have arrived, and is the one to undo either way.
    const action = { name: randomName(), objects, right };
    remember("actions", [...actions(), action].slice(-UNDO_DEPTH));
    await api(`/actions/${action.name}`, { objects, right }, "PUT");
    await refreshAfter(action);
    report(describe(action), button("Undo", undo));
  });
}

/** Undoes the last action of this tab, on whichever page it was. */
export function undo() {
  return inTurn(async () => {
    const action = actions().at(-1);
    if (!action) return report("There is nothing to undo.");
    const { undone } = await api(`/actions/${action.name}`, null, "DELETE");
    remember("actions", actions().slice(0, -1));
    await refreshAfter(action);
    report(`${undone ? "Undone" : "This had not been saved, and is dropped"}: ${describe(action)}`);
  });
}

/**
 * Returns the buttons Right, Wrong and Unmark. They keep their places, and a second click changes nothing.
 * @param {Markable[]} objects
 * @param {(right: Verdict) => unknown} [act]
 */
export function verdictButtons(objects, act = (right) => mark(objects, right)) {
  /** @type {(sign: string, word: string, right: Verdict) => HTMLButtonElement} */
  const choice = (sign, word, right) =>
    h(
      "button",
      {
        type: "button",
        className: word.toLowerCase(),
        ariaLabel: word,
        title: word,
        onclick: () => void act(right),
      },
      sign,
      h("span", {}, ` ${word}`),
    );
  const [right, wrong, unmark] = [
    choice("✓", "Right", true),
    choice("✗", "Wrong", false),
    choice("↺", "Unmark", null),
  ];
  const group = h("span", { className: "verdicts" }, right, wrong, unmark);
  onVerdicts(group, () => {
    const verdicts = objects.map(verdictOn);
    right.ariaPressed = String(verdicts.every((verdict) => verdict === true));
    wrong.ariaPressed = String(verdicts.every((verdict) => verdict === false));
    unmark.disabled = verdicts.every((verdict) => verdict === null);
  });
  return group;
}

/** @type {(work: () => Promise<void>) => Promise<void>} */
function inTurn(work) {
  lastRequest = lastRequest.then(work).catch(reportError);
  return lastRequest;
}

/**
 * Tells the window, by the event `marked`, and asks again about every object of the action's classes, since a
 * mark also reaches overlapping boxes and the rest of a track.
 * @param {Action} action
 */
function refreshAfter(action) {
  dispatchEvent(new Event("marked"));
  const classes = new Set(action.objects.map((object) => object.class));
  const others = [...known.values()]
    .map(({ object }) => object)
    .filter((object) => classes.has(object.class));
  return refresh([...action.objects, ...others]);
}

/** @param {Markable[]} objects */
async function refresh(objects) {
  for (let start = 0; start < objects.length; start += OBJECTS_PER_REQUEST) {
    const batch = objects.slice(start, start + OBJECTS_PER_REQUEST);
    /** @type {Verdict[]} */
    const verdicts = await api("/verdicts", { objects: batch });
    for (const [index, object] of batch.entries())
      known.set(keyOf(object), { object, verdict: verdicts[index] });
  }
  for (const element of document.querySelectorAll(".shows-verdicts"))
    element.dispatchEvent(new Event("verdicts"));
}

/** @param {Action} action */
function describe({ objects, right }) {
  const [first] = objects;
  const what =
    objects.length > 1
      ? counted(objects.length, "object")
      : `the ${first.track_id ? "whole track" : "box"} of “${first.class}”`;
  return right === null ? `unmarked ${what}` : `marked ${what} as ${verdictWord(right)}`;
}
