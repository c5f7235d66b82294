// Shows the progress of long jobs on every page, and their outcome until it is dismissed.
import { button, fill, h, setText } from "./dom.js";
import { counted, sentence, sweepOutcome } from "./format.js";
import { address, api } from "./server.js";

const POLL_MS = 700;
const RETRY_MS = 5000;

const tray = /** @type {HTMLElement} */ (document.getElementById("jobs"));
/** The jobs on show. @type {Map<string, ReturnType<typeof card>>} */
const cards = new Map();
/** @type {((job: Job) => unknown)[]} */
const listeners = [];
let timer = 0;
let latestPoll = 0;

/** Calls a function whenever a job ends while this page is open. @param {(job: Job) => unknown} listener */
export function onJobEnd(listener) {
  listeners.push(listener);
}

/**
 * Starts a job through a route, and shows it.
 * @param {string} path
 * @param {object} [body]
 */
export async function startJob(path, body = {}) {
  /** @type {Job} */
  const job = await api(path, body);
  cards.set(job.job_id, cards.get(job.job_id) ?? card(job.job_id, true));
  watchJobs();
  return job;
}

/** Shows the server's jobs, and goes on doing so while any runs. */
export async function watchJobs() {
  clearTimeout(timer);
  const turn = ++latestPoll;
  /** @type {Job[]} */
  const jobs = await api("/jobs").catch((error) => {
    if (cards.size && !error.status) timer = setTimeout(watchJobs, RETRY_MS);
    throw error;
  });
  if (turn !== latestPoll) return;
  for (const [jobId, { element }] of cards) {
    if (jobs.some((job) => job.job_id === jobId)) continue;
    element.remove();
    cards.delete(jobId);
  }
  for (const job of jobs) {
    const shown = cards.get(job.job_id) ?? card(job.job_id, job.state === "running");
    cards.set(job.job_id, shown);
    shown.draw(job);
  }
  if (jobs.some((job) => job.state === "running")) timer = setTimeout(watchJobs, POLL_MS);
}

/**
 * @param {string} jobId
 * @param {boolean} isAwaited Whether the listeners have yet to hear of its end.
 */
function card(jobId, isAwaited) {
  const [text, notices, actions] = [
    h("span", { role: "status" }),
    h("small"),
    h("span", { className: "bar" }),
  ];
  const bar = h("progress", { ariaLabel: "Progress" });
  const element = tray.appendChild(
    h("div", { className: "message" }, h("span", {}, text, notices, bar), actions),
  );
  const forget = () => api(`/jobs/${jobId}`, null, "DELETE").then(watchJobs);
  /** @param {Job} job */
  function draw(job) {
    if (bar.hidden) return;
    setText(
      text,
      job.state === "running"
        ? `${title(job)}…`
        : sentence(job.error ? `${title(job)} failed: ${job.error}` : outcome(job)),
    );
    setText(notices, job.notices.map(sentence).join(" "));
    if (job.total) Object.assign(bar, { max: job.total, value: job.done });
    if (job.state === "running") return;
    bar.hidden = true;
    element.classList.toggle("error", job.state === "failed");
    fill(
      actions,
      !job.error && nextSteps(job),
      button("×", forget, { ariaLabel: "Dismiss", className: "quiet" }),
    );
    for (const listener of isAwaited ? listeners : []) listener(job);
  }
  return { element, draw };
}

/** @param {Job} job */
function title({ kind, name }) {
  const titles = {
    sweep: name ? `Sweeping for “${name}”` : "Sweeping",
    train: `Teaching “${name}”`,
    refine: `Refining “${name}”`,
    vocabulary: "Adding the everyday vocabulary",
  };
  return titles[kind];
}

/** @param {Job} job */
function outcome(job) {
  switch (job.kind) {
    case "sweep":
      return sweepOutcome(job.result);
    case "train":
      return `Version ${job.result.version} of “${job.result.name}” is ready. Searches use it after a sweep`;
    case "refine":
      return job.result.accepted
        ? `“${job.name}” is refined. Searches use the new version after a sweep`
        : `A new version would rank the marks worse, so “${job.name}” stays as it is`;
    case "vocabulary":
      return job.result
        ? `Added ${counted(job.result, "class", "classes")}. Searches use them after a sweep`
        : "You have the whole vocabulary already";
  }
}

/** @param {Job} job */
function nextSteps(job) {
  const { name } = job;
  const hasNewVersions = job.kind === "refine" ? job.result.accepted : job.kind !== "sweep" && job.result;
  const sweep = () => (name ? startJob("/class/sweep", { name }) : startJob("/sweeps"));
  const link = name && h("a", { href: address("/class", { name }) }, "Open the class");
  return [location.pathname !== "/class" && link, Boolean(hasNewVersions) && button("Sweep now", sweep)];
}
