// The filters that narrow a search to some files.
import { button, fill, form, h } from "../shared/dom.js";
import { field, suggestions } from "../shared/inputs.js";
import { address, api } from "../shared/server.js";

const FULL_DATE = /^(\d{4}-\d\d-\d\d)?$/;

/** @type {(value: string, text?: string) => HTMLOptionElement} */
const option = (value, text = value) => h("option", { value }, text);

/** Returns the folders in the one that is typed, and else those beside it. @param {string} text */
async function foldersNear(text) {
  /** @type {(under: string) => Promise<string[]>} */
  const list = (under) => api(address("/folders", { under })).catch(() => []);
  const inside = await list(text);
  return inside.length || !text ? inside : list(text.slice(0, Math.max(0, text.lastIndexOf("/"))));
}

/** @param {(changes: Changes) => unknown} narrow */
export function filterPanel(narrow) {
  const controls = {
    collection: h("select", {}, option("", "All")),
    path: h("input", { placeholder: "All" }),
    since: h("input"),
    until: h("input"),
    media: h("select", {}, option("", "Both"), option("photo", "Photos"), option("video", "Videos")),
    min_seconds: h("input", { type: "number", min: "0", step: "any" }),
  };
  for (const [name, control] of Object.entries(controls))
    control.onchange = () => narrow({ [name]: control.value });

  /** @type {Facets} */
  let facets = { collections: [], columns: {} };
  const conditions = () => new URLSearchParams(location.search).getAll("where");
  const [column, value] = [h("select"), h("input", { required: true })];
  const columnForm = form(
    () => narrow({ where: [...new Set([...conditions(), `${column.value}=${value.value}`])] }),
    field("Column", column),
    field(
      "Value",
      value,
      suggestions(value, () => facets.columns[column.value] ?? []),
    ),
    h("button", { type: "submit" }, "Add"),
  );
  columnForm.hidden = true;

  const [summary, chips] = [h("summary"), h("span", { className: "bar" })];
  const fields = h(
    "div",
    { className: "bar fields" },
    field("Collection", controls.collection),
    field("Folder", controls.path, suggestions(controls.path, foldersNear)),
    field("Taken from", controls.since),
    field("Taken until", controls.until),
    field("Photos or videos", controls.media),
    field("Seconds on screen, at least", controls.min_seconds),
    columnForm,
    chips,
  );
  const element = h("details", {}, summary, fields);

  /** @param {string} name */
  function offerCollection(name) {
    const { collection } = controls;
    if (![...collection.options].some((offered) => offered.value === name)) collection.append(option(name));
  }

  async function loadFacets() {
    facets = await api("/facets");
    facets.collections.forEach(offerCollection);
    fill(
      column,
      Object.keys(facets.columns).map((name) => option(name)),
    );
    columnForm.hidden = !column.length;
  }
  element.addEventListener("toggle", loadFacets, { once: true });

  /** @param {URLSearchParams} parameters */
  function show(parameters) {
    offerCollection(parameters.get("collection") ?? "");
    for (const [name, control] of Object.entries(controls)) {
      const given = parameters.get(name) ?? "";
      // An address may give a year or a month, which a date picker cannot show.
      if (name === "since" || name === "until")
        control.setAttribute("type", FULL_DATE.test(given) ? "date" : "text");
      if (control.value !== given) control.value = given;
    }
    const names = [...Object.keys(controls), "where"];
    const count = names.flatMap((name) => parameters.getAll(name)).length;
    /** @type {(condition: string) => HTMLElement} */
    const chip = (condition) =>
      button(`${condition} ×`, () => narrow({ where: conditions().filter((other) => other !== condition) }), {
        ariaLabel: `Remove ${condition}`,
      });
    const clear = () => narrow(Object.fromEntries(names.map((name) => [name, ""])));
    fill(chips, conditions().map(chip), count > 0 && button("Clear filters", clear));
    summary.textContent = count ? `Filters (${count})` : "Filters";
    element.open ||= count > 0;
  }
  return { element, show };
}
