// The page of sweeps. It writes only what has changed, so selections and scroll positions stay.
import { button, h, hint, row, section, setText, table } from "./shared/dom.js";
import { counted, dateTime, sweepOutcome } from "./shared/format.js";
import { onJobEnd, startJob } from "./shared/jobs.js";
import { report, reportError } from "./shared/messages.js";
import { api } from "./shared/server.js";

const POLL_MS = 1500;
const FAILURES_PER_PAGE = 200;

/** @param {HTMLElement} main */
export async function show(main) {
  document.title = "Sweeps · sightdb";
  const [totals, failureCount] = [hint(), hint()];
  const [sweepRows, collectionRows, failureRows] = ["stacked", "", "stacked"].map((className) =>
    h("tbody", { className }),
  );
  let [failurePages, lastCounts, hasFailed] = [1, "", false];
  const moreFailures = button(
    "More failed files",
    () => {
      failurePages += 1;
      return drawStore();
    },
    { hidden: true },
  );

  async function drawStore() {
    /** @type {Status} */
    const status = await api("/status");
    const pages = Array.from({ length: failurePages }, (_, page) =>
      api(`/failures?limit=${FAILURES_PER_PAGE}&offset=${page * FAILURES_PER_PAGE}`),
    );
    /** @type {Failure[]} */
    const failures = (await Promise.all(pages)).flat();
    const about = status.is_estimate ? "about " : "";
    setText(
      totals,
      `${counted(status.classes, "class", "classes")}, ${about}${counted(status.frames, "frame")}, ${about}${counted(status.detections, "detection")}`,
    );
    update(
      collectionRows,
      status.collections.map(({ name, indexed, failed, missing }) => [
        name,
        [name, ...[indexed, failed, missing].map((count) => count.toLocaleString())],
      ]),
    );
    update(
      failureRows,
      failures.map(({ path, error }) => [path, [path, error]]),
    );
    const failed = status.collections.reduce((sum, collection) => sum + collection.failed, 0);
    setText(
      failureCount,
      failures.length < failed ? `${failures.length} of ${counted(failed, "file")}` : counted(failed, "file"),
    );
    moreFailures.hidden = failures.length >= failed;
  }

  async function draw() {
    /** @type {Sweep[]} */
    const sweeps = await api("/sweeps");
    const rows = update(
      sweepRows,
      sweeps.map((sweep) => [String(sweep.sweep_id), sweepCells(sweep)]),
    );
    for (const [index, { outcome, done, pending }] of sweeps.entries()) {
      const cell = rows[index].cells[rows[index].cells.length - 1];
      const bar =
        cell.querySelector("progress") ?? cell.appendChild(h("progress", { ariaLabel: "Progress" }));
      Object.assign(bar, { hidden: outcome !== "running" }, pending && { max: pending, value: done });
    }
    const counts = JSON.stringify(sweeps.map(({ files, failed, outcome }) => [files, failed, outcome]));
    if (counts !== lastCounts) await drawStore();
    lastCounts = counts;
  }

  async function poll() {
    try {
      if (!document.hidden) await draw();
      if (hasFailed) report("");
      hasFailed = false;
    } catch (error) {
      if (!hasFailed) reportError(/** @type {Error} */ (error));
      hasFailed = true;
    }
    setTimeout(poll, POLL_MS);
  }

  main.append(
    h(
      "div",
      { className: "bar spread" },
      h("h1", {}, "Sweeps"),
      button("Sweep known files", () => startJob("/sweeps"), { className: "primary" }),
    ),
    totals,
    section(
      "Latest sweeps",
      table("Latest sweeps", ["Started", "Of", "State", "Took", "Result", "Progress"], sweepRows),
    ),
    section(
      "Collections",
      table("Collections", ["Collection", "Indexed", "Failed", "Missing"], collectionRows),
    ),
    section(
      "Failed files",
      failureCount,
      table("Failed files", ["File", "Cause"], failureRows),
      h("p", {}, moreFailures),
    ),
  );
  onJobEnd(draw);
  await poll();
}

/** @param {Sweep} sweep */
function sweepCells(sweep) {
  const { outcome, pending, done } = sweep;
  const progress = pending
    ? `${Math.floor((100 * done) / pending)}% of ${counted(pending, "file")}`
    : "Looking at the files";
  const result = sweep.error ?? (outcome === "running" ? progress : sweepOutcome(sweep));
  return [
    dateTime(sweep.started_at),
    sweep.paths.join(", ") || "known files",
    outcome,
    `${Math.round(sweep.seconds)} s`,
    result,
    "",
  ];
}

/**
 * Makes a table's body show these rows, each given with a key, and returns their elements.
 * @param {HTMLTableSectionElement} body
 * @param {[key: string, cells: string[]][]} entries
 */
function update(body, entries) {
  const keys = new Set(entries.map(([key]) => key));
  for (const old of [...body.rows]) if (!keys.has(old.dataset.key ?? "")) old.remove();
  const existing = new Map([...body.rows].map((old) => [old.dataset.key, old]));
  return entries.map(([key, cells], index) => {
    const element = existing.get(key) ?? row(cells);
    element.dataset.key = key;
    for (const [column, text] of cells.entries()) setText(element.cells[column], text);
    if (body.rows[index] !== element) body.insertBefore(element, body.rows[index] ?? null);
    return element;
  });
}
