import { api, h, moment, report, table } from "./common.js";

const REFRESH_MS = 2000;

export const sweepsPage = (main) => show(main).finally(() => setTimeout(() => sweepsPage(main), REFRESH_MS));

async function show(main) {
  const state = await api("/status"), count = (number) => number.toLocaleString();
  report("");
  const sweeps = state.latest_sweeps.map((own) => [
    moment(own.started_at), own.outcome,
    h("progress", { max: own.pending, value: own.files + own.failed, "aria-label": "Files done" }),
    `${count(own.files + own.failed)} of ${count(own.pending)}`, count(own.failed), count(own.detections),
    own.error ?? (own.paths.join(", ") || "All known files"),
  ]);
  const totals = `${count(state.classes)} classes, ${state.is_estimate ? "about " : ""}${count(state.frames)} frames, ${count(state.detections)} detections`;
  const failures = state.latest_failures.map((own) => [own.path, own.error]);
  main.replaceChildren(h("h1", {}, "Sweeps"), h("p", { className: "hint" }, totals),
    table(["Started", "Outcome", "", "Files", "Failed", "Detections", "Of"], sweeps), h("h2", {}, "Collections"),
    table(["Name", "Indexed", "Failed", "Missing"], state.collections.map((own) => [own.name, ...[own.indexed, own.failed, own.missing].map(count)])),
    h("h2", {}, "Latest failed files"), failures.length ? table(["File", "Cause"], failures) : h("p", { className: "hint" }, "None."));
}
