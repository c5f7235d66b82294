// Searches by example: takes a picture from the user, and shows the example beside its results.
import { button, h } from "../shared/dom.js";
import { baseName } from "../shared/format.js";
import { boxLayer, outline, picture, stage } from "../shared/pictures.js";
import { address, api, request } from "../shared/server.js";
import { searchAddress } from "./parameters.js";

/**
 * Takes a picture that is dropped, pasted or chosen. Returns the button for choosing one.
 * @param {(example: string) => unknown} search
 */
export function acceptPictures(search) {
  /** @param {FileList | null | undefined} files */
  async function upload(files) {
    if (!files?.length) return;
    const response = await request("/api/examples", { method: "POST", body: files[0] });
    await search((await response.json()).example);
  }
  const chooser = h("input", { type: "file", accept: "image/*,.heic,.heif", hidden: true });
  chooser.onchange = () => upload(chooser.files);
  chooser.onclick = () => Object.assign(chooser, { value: "" }); // Or the same file could not be chosen twice.
  addEventListener("paste", (event) => upload(event.clipboardData?.files));
  addEventListener(
    "dragover",
    (event) => event.dataTransfer?.types.includes("Files") && event.preventDefault(),
  );
  addEventListener("drop", (event) => {
    if (event.dataTransfer?.files.length) event.preventDefault();
    upload(event.dataTransfer?.files);
  });
  return [chooser, button("By picture", () => chooser.click())];
}

/** Returns the panel that shows a search's example, if it has one. @param {URLSearchParams} parameters */
export function examplePanel(parameters) {
  const [like, example] = [parameters.get("like"), parameters.get("example")];
  if (!like && !example) return [];
  const [well, name] = [h("div", { className: "well" }), h("span")];
  if (example) {
    const image = h("img", { src: `/api/examples/${encodeURIComponent(example)}`, alt: "The example" });
    image.onerror = () => image.remove(); // The search fails too, and says why.
    well.append(image);
    name.append("your picture");
  } else {
    const box = /** @type {Box | undefined} */ (parameters.get("box")?.split(",").map(Number));
    api(`/frames/${Number(like)}?min_confidence=1`).then((/** @type {Frame} */ frame) => {
      const boxes = boxLayer(box ? [outline(box, frame.size)] : []);
      well.append(stage(frame.size, picture(frame, { alt: "The example" }), boxes));
      name.append(
        box ? "a box in " : "",
        h("a", { href: address("/frame", { id: like }) }, baseName(frame.path)),
      );
    });
  }
  const remove = h("a", { href: searchAddress({ like: "", example: "", box: "" }) }, "Remove the example");
  return [h("div", { className: "example" }, well, h("div", {}, h("h2", {}, "More like ", name), remove))];
}
