// What the search page shows before there is a search: the library's commonest tags.
import { h, hint, section } from "../shared/dom.js";
import { asTerm, counted } from "../shared/format.js";
import { picture } from "../shared/pictures.js";
import { api } from "../shared/server.js";
import { searchAddress } from "./parameters.js";

export async function browse() {
  /** @type {TagCount[]} */
  const tags = await api("/tags");
  if (!tags.length) {
    return hint(
      "Nothing has been found in this library yet. ",
      h("a", { href: "/sweeps" }, "Sweeps"),
      " shows which files it has.",
    );
  }
  const cards = tags.map((tag) =>
    h(
      "a",
      { className: "tile", href: searchAddress({ q: asTerm(tag.class) }) },
      h("div", { className: "well cover" }, picture(tag)),
      h(
        "span",
        { className: "caption" },
        h("b", {}, tag.name),
        h("span", { className: "hint" }, tag.is_estimate && "about ", counted(tag.files, "file")),
      ),
    ),
  );
  return section("Commonest in the whole library", h("div", { className: "grid tags" }, cards));
}
