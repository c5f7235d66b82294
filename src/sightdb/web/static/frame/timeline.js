// Shows when each class and each track appears in a video, under time labels and a playhead.
import { fill, h } from "../shared/dom.js";
import { clock } from "../shared/format.js";
import { placed } from "../shared/pictures.js";
import { address } from "../shared/server.js";

const LABEL_STEPS_S = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 18000];
const MOST_LABELS = 6;

/**
 * @param {number} duration
 * @param {{ events: EventTarget, seek: (time_s: number) => unknown, time: () => number }} video
 */
export function timeline(duration, video) {
  const position = h("input", {
    type: "range",
    min: "0",
    max: String(duration),
    step: "any",
    ariaLabel: "Position in the video",
  });
  position.oninput = () => video.seek(position.valueAsNumber);
  const rows = h("div", { className: "rows" });
  const element = h(
    "div",
    { className: "timeline" },
    h("span"),
    h("div", {}, position, timeLabels(duration)),
    rows,
  );

  function movePlayhead() {
    Object.assign(position, { value: String(video.time()), ariaValueText: clock(video.time()) });
    element.style.setProperty("--playhead", `${(100 * video.time()) / duration}%`);
  }
  video.events.addEventListener("time", movePlayhead);
  movePlayhead();

  /**
   * @param {Frame} frame
   * @param {string} confidence
   */
  function show(frame, confidence) {
    /** @type {(stretch: Stretch, kind: string) => HTMLElement} */
    function bar({ class: name, frame_id, start_s, end_s, confidence: sure }, kind) {
      const title = `${kind === "track" ? `Track of ${name}` : name}, ${clock(start_s)}–${clock(end_s)}, ${sure.toFixed(2)}`;
      const href = address("/frame", { id: frame_id, class: name, min_confidence: confidence });
      return placed(
        h("a", { href, title, ariaLabel: title, className: kind }),
        [start_s, 0, end_s, 1],
        [duration, 1],
      );
    }
    /** @type {(kind: string) => (stretches: Stretch[]) => HTMLElement} */
    const lane = (kind) => (stretches) =>
      h(
        "div",
        { className: `lane ${kind}s` },
        stretches.map((stretch) => bar(stretch, kind)),
      );
    const tracks = Map.groupBy(frame.tracks, (track) => track.class);
    fill(
      rows,
      [...Map.groupBy(frame.timeline, (stretch) => stretch.class)].map(([name, appearances]) => {
        const own = tracks.get(name) ?? [];
        const label = h(
          "span",
          {},
          name,
          own.length > 0 && h("small", {}, own.length === 1 ? "1 track" : `${own.length} tracks`),
        );
        return [
          label,
          h("div", { className: "lanes" }, lane("appearance")(appearances), inLanes(own).map(lane("track"))),
        ];
      }),
    );
  }
  return { element, show };
}

/** @param {number} duration */
function timeLabels(duration) {
  const step = LABEL_STEPS_S.find((seconds) => duration / seconds <= MOST_LABELS) ?? duration / MOST_LABELS;
  const times = Array.from({ length: Math.ceil((0.92 * duration) / step) }, (_, index) => index * step);
  const labels = times.map((time) => placed(h("span", {}, clock(time)), [time, 0, time, 1], [duration, 1]));
  return h("div", { className: "labels", ariaHidden: "true" }, labels);
}

/** Deals tracks into the fewest lanes in which none overlap. @param {Stretch[]} tracks */
function inLanes(tracks) {
  /** @type {Stretch[][]} */
  const lanes = [];
  for (const track of tracks.toSorted((a, b) => a.start_s - b.start_s)) {
    const free = lanes.find((lane) => lane[lane.length - 1].end_s <= track.start_s);
    if (free) free.push(track);
    else lanes.push([track]);
  }
  return lanes;
}
