// The page of one frame: its boxes, their marks, and its video.
import {
  address, api, baseName, boxOf, button, classLink, clock, completion, h, keyHelp, moveFocus, onKeys, pictureOf, placed, report, slider, stage,
} from "./common.js";

const LABELS_PER_OBJECT = 3;

export async function framePage(main, params) {
  const id = Number(params.get("id")), drawn = [];
  let minConfidence = params.get("min_confidence") ?? 0.3;
  let frame = await api(address(`/frames/${id}`, { min_confidence: minConfidence }));
  const overlay = h("div", { className: "overlay" }), list = h("ul", { className: "objects" }), below = h("div");
  const picture = h("img", { src: pictureOf(frame, 2000000), alt: baseName(frame.path), draggable: false });
  const view = stage(frame.size, picture, overlay);
  const name = h("input", { placeholder: "Class", "aria-label": "Class of the drawn boxes" });
  const engine = h("select", { "aria-label": "Engine" }, h("option", { value: "" }, "default engine"),
    ...["auto", "dpm", "neural"].map((choice) => h("option", {}, choice)));
  const drawnActions = h("div", { className: "teach", hidden: true }, name, completion(name), button("Mark as missed", markDrawn),
    h("span", {}, button("Start a new class", startClass), engine), button("Find more like it", findDrawn), button("Discard", () => finish()));
  const side = h("aside", {}, h("h1", { title: frame.path }, baseName(frame.path), frame.time_s !== null && ` at ${clock(frame.time_s)}`),
    h("p", {}, h("a", { href: address("/", { like: id }) }, "More like this")),
    slider(minConfidence, (value) => refresh((minConfidence = value))), list, h("p", { className: "hint" }, "Drag on the picture to box a miss."), drawnActions,
    keyHelp({ "j k": "move", y: "right", n: "wrong", ...(frame.time_s !== null && { t: "wrong track" }), u: "unmark" }));
  main.append(h("div", { className: "split" }, h("div", {}, h("div", { className: "well large" }, view), below), side));
  const video = frame.time_s !== null && player(frame, view, overlay, below);

  async function refresh() {
    const at = [...list.children].findIndex((row) => row.contains(document.activeElement));
    frame = await api(address(`/frames/${id}`, { min_confidence: minConfidence }));
    draw();
    list.children[Math.min(at, list.children.length - 1)]?.focus();
  }

  function draw() {
    const isMarked = (found) => frame.marks.some((mark) => mark.class === found.class && iou(mark.box, found.box) > 0.5);
    const objects = [...bestLabels(frame.detections.filter((found) => !isMarked(found))), ...frame.marks];
    const markClass = (object) => (object.mark_id ? (object.is_right ? "right" : "wrong") : "");
    const boxes = objects.map((object) => boxOf(object, frame.size, markClass(object)));
    overlay.replaceChildren(...boxes, ...drawn.map((box) => boxOf({ box, class: "" }, frame.size, "drawn")));
    list.replaceChildren(...objects.map((object, index) => {
      const mark = (right) => api("/marks", { frame_id: id, name: object.class, box: object.box, right }).then(refresh);
      const unmark = () => object.mark_id && api(`/marks/${object.mark_id}`, null, "DELETE").then(refresh);
      const track = frame.track_ids[frame.detections.indexOf(object)];
      const markTrack = () => track && api(`/tracks/${track}/mark`, { right: false }).then(refresh);
      const actions = object.mark_id ? [button("Unmark", unmark)] : [button("Right", () => mark(true)), button("Wrong", () => mark(false))];
      if (track) actions.push(button("Wrong track", markTrack));
      const row = h("li", { tabIndex: 0, className: markClass(object) }, classLink(object.class), h("b", {}, markClass(object) || object.confidence.toFixed(2)), actions);
      for (const [event, lit] of Object.entries({ focusin: true, pointerenter: true, focusout: false, pointerleave: false })) {
        row.addEventListener(event, () => boxes[index].classList.toggle("first", lit));
      }
      return Object.assign(row, { mark, markTrack, unmark });
    }));
    drawnActions.hidden = !drawn.length;
  }

  overlay.onpointerdown = (down) => {
    const edges = overlay.getBoundingClientRect(), [width, height] = frame.size, within = (value) => Math.max(0, Math.min(1, value));
    const at = (event) => [width * within((event.clientX - edges.left) / edges.width), height * within((event.clientY - edges.top) / edges.height)];
    const [x, y] = at(down), outline = overlay.appendChild(h("div", { className: "box drawn" }));
    const box = (event) => [Math.min(x, at(event)[0]), Math.min(y, at(event)[1]), Math.max(x, at(event)[0]), Math.max(y, at(event)[1])];
    overlay.setPointerCapture(down.pointerId);
    overlay.onpointermove = (event) => placed(outline, box(event), frame.size);
    overlay.onpointerup = (up) => {
      overlay.onpointermove = overlay.onpointerup = null;
      if (Math.min(Math.abs(up.clientX - down.clientX), Math.abs(up.clientY - down.clientY)) > 6) drawn.push(box(up));
      draw();
      if (drawn.length) name.focus();
    };
  };

  async function markDrawn() {
    for (const box of drawn) await api("/marks", { frame_id: id, name: name.value, box, right: true });
    await finish();
  }
  function findDrawn() {
    location.href = address("/", { like: id, box: drawn.at(-1).map(Math.round).join() });
  }
  async function startClass() {
    report("Training…");
    const info = await api("/classes", { name: name.value, engine: engine.value || null, boxes: drawn.map((box) => ({ frame_id: id, box })) });
    location.href = address("/class", { name: info.name });
  }
  function finish() {
    drawn.length = 0;
    report("");
    return refresh();
  }

  const row = () => document.activeElement.closest("li"), move = (step) => () => moveFocus([...list.children], step);
  onKeys({ j: move(1), k: move(-1), y: () => row()?.mark(true), n: () => row()?.mark(false), t: () => row()?.markTrack(), u: () => row()?.unmark() });
  draw();
  if (video) below.append(timeline(frame, minConfidence));
}

// The still, with its boxes, shows until the video is played from that moment. A browser may lack the codec.
function player(frame, view, overlay, below) {
  const source = `/frames/${frame.frame_id}/video`;
  const video = h("video", { src: `/api${source}`, controls: true, preload: "metadata", hidden: true });
  const position = playerTime(video, source, frame.time_s), seek = async () => (video.currentTime = await position);
  const play = button(`Play from ${clock(frame.time_s)}`, async () => {
    overlay.hidden = !(video.hidden = !video.hidden);
    play.textContent = video.hidden ? `Play from ${clock(frame.time_s)}` : "Back to the frame";
    seek();
    await (video.hidden ? video.pause() : video.play().catch(() => {}));
  });
  seek();
  video.onerror = () => play.replaceWith(h("span", { className: "hint" }, "This browser cannot play the video."));
  view.append(video);
  below.append(h("p", {}, play));
  return video;
}

// time_s counts from the start of the video, whose timestamps may begin later than 0. A browser may keep those
// timestamps or count from 0 too, and the time that it gives the first frame tells which.
async function playerTime(video, source, time_s) {
  const firstFrame = new Promise((resolve) => video.requestVideoFrameCallback((now, shown) => resolve(shown.mediaTime)));
  const { start_s } = await api(`${source}/start`).catch(() => ({ start_s: 0 }));
  return start_s > 0 && (await firstFrame) >= start_s - 0.001 ? start_s + time_s : time_s;
}

function timeline(frame, minConfidence) {
  const length = Math.max(frame.end_s, ...frame.timeline.map((appearance) => appearance.end_s)), rows = new Map();
  for (const appearance of frame.timeline) {
    const title = `${appearance.class}, ${clock(appearance.start_s)}–${clock(appearance.end_s)}`;
    const href = address("/frame", { id: appearance.frame_id, min_confidence: minConfidence });
    const isNow = appearance.start_s <= frame.time_s && frame.time_s < appearance.end_s;
    const span = placed(h("a", { href, title, "aria-label": title, className: isNow ? "now" : "" }), [appearance.start_s, 0, appearance.end_s, 1], [length, 1]);
    rows.set(appearance.class, [...(rows.get(appearance.class) ?? []), span]);
  }
  return h("div", { className: "timeline" }, [...rows].flatMap(([name, spans]) => [h("span", {}, name), h("div", {}, spans)]));
}

function bestLabels(detections) {
  const kept = [];
  for (const found of detections) {
    if (kept.filter((other) => iou(other.box, found.box) > 0.7).length < LABELS_PER_OBJECT) kept.push(found);
  }
  return kept;
}

function iou(a, b) {
  const side = (axis) => Math.max(0, Math.min(a[axis + 2], b[axis + 2]) - Math.max(a[axis], b[axis]));
  const area = (box) => (box[2] - box[0]) * (box[3] - box[1]), shared = side(0) * side(1);
  return shared / (area(a) + area(b) - shared);
}
