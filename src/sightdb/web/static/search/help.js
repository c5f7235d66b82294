// Explains the query language by example.
import { h, hint, table } from "../shared/dom.js";
import { keyHelp } from "../shared/keys.js";
import { NO_SUBJECT, searchAddress } from "./parameters.js";

const EXAMPLES = {
  "sunset at the beach": "Whatever fits the words. This needs the everyday vocabulary, from the page Classes",
  "dog and bicycle": "Both",
  "(cat or dog) and not car": "Either, and no car",
  "person >= 3": "At least three; also >, =, < and <=",
  "person above horse": "One over the other; also below, left of, right of, inside and near",
  "car[confidence > 0.8, size > 10%]": "A sure car that covers over a tenth of the picture",
  '"birthday cake" and person': "Free words in quotes, together with a class",
  "dog[only]": "That class, without the kinds under it",
};

export function helpPanel() {
  const rows = Object.entries(EXAMPLES).map(([q, meaning]) => {
    const link = h("a", { href: searchAddress({ ...NO_SUBJECT, q }) }, h("code", {}, q));
    return [link, meaning];
  });
  return h(
    "details",
    {},
    h("summary", {}, "Help"),
    table("Example queries", ["Type", "To find"], rows),
    hint(
      "A box that you mark wrong leaves every search. Right and wrong marks teach its class when you refine it.",
    ),
    keyHelp({
      "j k": "move",
      y: "right",
      n: "wrong",
      u: "undo",
      m: "more like this",
      "↵": "open",
      "/": "search",
    }),
  );
}
