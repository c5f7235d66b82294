// The search box, with class completion and the confidence slider.
import { form, h } from "../shared/dom.js";
import { asTerm } from "../shared/format.js";
import { classNames, confidenceSlider, DEFAULT_CONFIDENCE, suggestions } from "../shared/inputs.js";

const LAST_TERM = /^(.*(?:\b(?:and|or|not|above|below|inside|near|left of|right of)\s+|\(\s*))?"?(.*)$/is;

/**
 * @param {(text: string) => unknown} search
 * @param {(changes: Changes) => unknown} narrow
 * @param {Child} pictureButton
 */
export function queryForm(search, narrow, pictureButton) {
  const placeholder = "Type any words, or drop or paste a picture";
  const input = h("input", { type: "search", className: "wide", placeholder, ariaLabel: "Query" });
  const completions = suggestions(input, async (text) => {
    const [, before = "", words = ""] = LAST_TERM.exec(text) ?? [];
    return (await classNames(words)).map((name) => before + asTerm(name));
  });
  const slider = confidenceSlider((value) => narrow({ min_confidence: value }));
  const submit = h("button", { type: "submit", className: "primary" }, "Search");
  const element = form(
    () => search(input.value.trim()),
    input,
    completions,
    submit,
    pictureButton,
    slider.element,
  );
  element.role = "search";

  return {
    element,
    text: () => input.value.trim(),
    /** @param {URLSearchParams} parameters */
    show(parameters) {
      input.value = parameters.get("q") ?? "";
      slider.set(parameters.get("min_confidence") ?? DEFAULT_CONFIDENCE);
    },
    /**
     * Free text and examples have defaults of their own, which the slider does not know.
     * @param {URLSearchParams} parameters
     * @param {boolean} usesEmbeddings
     */
    showScale(parameters, usesEmbeddings) {
      if (usesEmbeddings && !parameters.has("min_confidence")) slider.set(DEFAULT_CONFIDENCE, "auto");
    },
    /** Selects the query from a character on. @param {number} position */
    select(position) {
      input.focus();
      input.setSelectionRange(position, input.value.length);
    },
  };
}
