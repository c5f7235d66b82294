// The list of classes, and the ways to add some without pictures.
import { button, fill, form, h, hint, section, table } from "../shared/dom.js";
import { apOf } from "../shared/format.js";
import { classLink } from "../shared/inputs.js";
import { onJobEnd, startJob } from "../shared/jobs.js";
import { address, api } from "../shared/server.js";

const LISTED = 200;

/** @param {HTMLElement} main */
export async function show(main) {
  document.title = "Classes · sightdb";
  const given = new URLSearchParams(location.search).get("words") ?? "";
  const search = h("input", {
    type: "search",
    className: "wide",
    value: given,
    placeholder: "Find classes",
    ariaLabel: "Find classes",
  });
  const found = h("div");
  async function draw() {
    const words = search.value;
    /** @type {ClassInfo[]} */
    const classes = await api(address("/classes", { words, limit: LISTED }));
    if (words !== search.value) return;
    history.replaceState(null, "", address("/classes", { words }));
    const rows = classes.map((info) => [
      classLink(info.name),
      info.mid,
      info.engine,
      info.version,
      apOf(info),
      info.flag,
    ]);
    fill(
      found,
      rows.length
        ? table("Classes", ["Class", "Entity", "Engine", "Version", "AP", "Warning"], rows)
        : hint("No class has those words in its name."),
      classes.length === LISTED && hint(`These are the first ${LISTED}; type to find others.`),
    );
  }
  search.oninput = draw;
  onJobEnd(draw);
  main.append(
    h("h1", {}, "Classes"),
    waysToAdd(),
    section("In this library", h("div", { className: "bar" }, search), found),
  );
  await draw();
}

function waysToAdd() {
  const name = h("input", {
    className: "wide",
    required: true,
    placeholder: "rubber duck",
    ariaLabel: "Name of the new class",
  });
  async function addName() {
    await startJob("/class/from-name", { name: name.value });
    name.value = "";
  }
  const fromName = form(addName, name, h("button", { type: "submit" }, "Add the class"));
  return h(
    "div",
    { className: "cards" },
    section("From a name", fromName, hint("The first class from a name downloads 1.4 GB of models.")),
    section(
      "From a vocabulary",
      button("Add the everyday vocabulary", () => startJob("/vocabulary")),
      hint(
        "Over 1,000 things and scenes, with the same models. After a sweep, you can search for any words.",
      ),
    ),
    section(
      "From pictures",
      hint(
        "Open a picture from any ",
        h("a", { href: "/" }, "search"),
        ", draw a box around the thing, and gather a few more on other pictures.",
      ),
    ),
  );
}
