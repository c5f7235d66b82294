// Lists a class's marks, and removes them.
import { button, h, hint, section } from "../shared/dom.js";
import { baseName, clock } from "../shared/format.js";
import { verdictWord } from "../shared/marks.js";
import { address, api } from "../shared/server.js";

const PAGE_SIZE = 48;

/** @param {ClassDetails} details */
export async function markList({ info: { name }, right_marks, wrong_marks }) {
  const counts = { right: right_marks, wrong: wrong_marks };
  const [total, grid] = [hint(), h("div", { className: "grid marks" })];
  const more = button("More marks", load);
  /** @type {number | undefined} */
  let after;

  function showTotal() {
    total.textContent = `${counts.right} right, ${counts.wrong} wrong`;
  }

  /** A removed mark's card stays, so that no other slides under the pointer. @param {ClassMark} mark */
  function card({ mark_id, is_right, is_track, path, frame_id, time_s }) {
    const where =
      (path ? baseName(path) : "A file that is gone") + (time_s === null ? "" : ` at ${clock(time_s)}`);
    const image = h("img", { loading: "lazy", src: `/api/marks/${mark_id}/picture`, alt: "" });
    image.onerror = () =>
      image.replaceWith(h("p", { className: "unavailable" }, "This mark has no picture."));
    const state = h("b", {}, verdictWord(is_right), is_track && " track");
    const remove = button(
      "Remove",
      async () => {
        await api(`/marks/${mark_id}`, null, "DELETE");
        counts[is_right ? "right" : "wrong"] -= 1;
        [element.dataset.mark, state.textContent, remove.disabled] = ["", "removed", true];
        showTotal();
      },
      { className: "small", ariaLabel: `Remove the mark on ${where}` },
    );
    const link = frame_id
      ? h("a", { href: address("/frame", { id: frame_id }) }, where)
      : h("span", {}, where);
    const element = h(
      "div",
      { className: "tile" },
      h("div", { className: "well" }, image),
      h("span", { className: "caption" }, link),
      h("span", { className: "caption" }, state, remove),
    );
    element.dataset.mark = verdictWord(is_right);
    return element;
  }

  async function load() {
    /** @type {ClassMark[]} */
    const marks = await api(address("/marks", { name, after, limit: PAGE_SIZE }));
    grid.append(...marks.map(card));
    after = marks.at(-1)?.mark_id;
    more.hidden = marks.length < PAGE_SIZE;
  }

  showTotal();
  await load();
  return section("Marks", total, grid, h("p", {}, more));
}
