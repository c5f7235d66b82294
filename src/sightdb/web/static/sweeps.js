// The page that shows sweeps, collections and failures.
import { api, h, dateTime, report, table } from "./common.js";

const REFRESH_MS = 2000;

export const sweepsPage = (main) => show(main).finally(() => setTimeout(() => sweepsPage(main), REFRESH_MS));

async function show(main) {
  const state = await api("/status"), count = (number) => number.toLocaleString();
  report("");
  const sweeps = state.latest_sweeps.map((sweep) => [
    dateTime(sweep.started_at), sweep.outcome,
    h("progress", { max: sweep.pending, value: sweep.files + sweep.failed, "aria-label": "Files done" }),
    `${count(sweep.files + sweep.failed)} of ${count(sweep.pending)}`, count(sweep.failed), count(sweep.detections),
    sweep.error ?? (sweep.paths.join(", ") || "All known files"),
  ]);
  const totals = `${count(state.classes)} classes, ${state.is_estimate ? "about " : ""}${count(state.frames)} frames, ${count(state.detections)} detections`;
  const failures = state.latest_failures.map((failure) => [failure.path, failure.error]);
  main.replaceChildren(h("h1", {}, "Sweeps"), h("p", { className: "hint" }, totals),
    table(["Started", "Outcome", "", "Files", "Failed", "Detections", "Of"], sweeps), h("h2", {}, "Collections"),
    table(["Name", "Indexed", "Failed", "Missing"], state.collections.map((row) => [row.name, ...[row.indexed, row.failed, row.missing].map(count)])),
    h("h2", {}, "Latest failed files"), failures.length ? table(["File", "Cause"], failures) : h("p", { className: "hint" }, "None."));
}
