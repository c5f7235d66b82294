// Plays a frame's video: the original if the browser can, and otherwise parts that the server converts.
import { button, h } from "../shared/dom.js";
import { clock } from "../shared/format.js";
import { api, Refusal, request } from "../shared/server.js";

const PART_S = 10;
// Browsers differ in how they count the time of a video that starts later than this, so it is converted.
const LATEST_START_S = 0.1;

/**
 * Puts a video over the still, where it shows once it is played or moved. All times are the library's `time_s`.
 * @param {Frame} frame
 * @param {HTMLElement} view
 */
export function player(frame, view) {
  const route = `/frames/${frame.frame_id}/video`;
  const [frameTime, duration] = [frame.time_s ?? 0, frame.duration_s ?? 0];
  const video = view.appendChild(h("video", { playsInline: true, hidden: true }));
  const events = new EventTarget();
  /** Whether the original plays, once that has been tried. @type {Promise<boolean> | null} */
  let isOriginal = null;
  /** The part that is loaded, and the next. @type {Map<number, Promise<Blob>>} */
  const parts = new Map();
  let [part, time, isPlaying, latestSeek, isSeeking] = [-1, frameTime, false, 0, false];

  const play = button(
    "Play",
    () => {
      isPlaying = !isPlaying;
      if (isPlaying) return seek(time >= duration - 0.1 ? 0 : time);
      video.pause();
      return update();
    },
    { className: "primary" },
  );
  const mute = button(
    "Mute",
    () => {
      video.muted = !video.muted;
      mute.ariaPressed = String(video.muted);
    },
    { ariaPressed: "false" },
  );
  const back = button("Back to the frame", () => {
    video.pause();
    [video.hidden, isPlaying, time] = [true, false, frameTime];
    latestSeek += 1;
    play.focus();
    update();
  });
  const enlarge = button("Full screen", () => view.parentElement?.requestFullscreen());
  const readout = h("span", { className: "hint" });

  function update() {
    play.textContent = isPlaying ? "Pause" : "Play";
    back.hidden = video.hidden;
    readout.textContent = `${clock(time)} of ${clock(duration)}`;
    events.dispatchEvent(new Event("time"));
  }

  /** Resolves to whether the source has a picture that the browser can show. @param {string} source */
  async function load(source) {
    URL.revokeObjectURL(video.src);
    video.src = source;
    await new Promise((resolve) => {
      for (const event of ["loadedmetadata", "error"]) video.addEventListener(event, resolve, { once: true });
    });
    return !video.error && video.videoWidth > 0;
  }

  async function tryOriginal() {
    const { start_s } = await api(`${route}/start`).catch(() => ({ start_s: Infinity }));
    return start_s <= LATEST_START_S && load(`/api${route}`);
  }

  /** @param {number} index */
  function converted(index) {
    const url = `/api${route}/part?start_s=${index * PART_S}&seconds=${PART_S}`;
    const blob = parts.get(index) ?? request(url).then((response) => response.blob());
    parts.set(index, blob);
    blob.catch(() => parts.delete(index));
    return blob;
  }

  const lastPart = Math.max(0, Math.ceil((duration - 0.1) / PART_S) - 1);

  /** @param {number} to */
  async function seek(to) {
    const turn = ++latestSeek;
    [time, isSeeking] = [to, true];
    try {
      isOriginal ??= tryOriginal();
      const index = (await isOriginal) ? -1 : Math.min(lastPart, Math.floor(to / PART_S));
      if (turn === latestSeek && index !== part) await loadPart(index, turn);
      if (turn !== latestSeek) return;
      video.currentTime = to - Math.max(0, part) * PART_S;
      video.hidden = false;
      if (isPlaying) video.play().catch(() => {}); // A pause or another seek may overtake it.
    } catch (error) {
      isPlaying = false;
      throw error;
    } finally {
      if (turn === latestSeek || video.hidden) isSeeking = false;
      update();
    }
  }

  /**
   * @param {number} index
   * @param {number} turn
   */
  async function loadPart(index, turn) {
    video.pause();
    readout.textContent = `${clock(time)} of ${clock(duration)}, converting…`;
    const blob = await converted(index);
    if (turn !== latestSeek) return;
    part = -1;
    if (!(await load(URL.createObjectURL(blob))))
      throw new Refusal("This browser plays no H.264, which videos are converted to.");
    if (turn !== latestSeek) return;
    part = index;
    for (const other of parts.keys()) if (other !== index + 1) parts.delete(other);
    if (index < lastPart) converted(index + 1);
  }

  video.ontimeupdate = () => {
    if (isSeeking || video.hidden) return;
    time = Math.max(0, part) * PART_S + video.currentTime;
    update();
  };
  video.onended = () => {
    if (isPlaying && part >= 0 && part < lastPart) return seek((part + 1) * PART_S);
    [isPlaying, time] = [false, duration];
    return update();
  };
  // An original may also fail after its start.
  video.onerror = async () => {
    if (!(await isOriginal)) return;
    isOriginal = Promise.resolve(false);
    await seek(time);
  };

  update();
  const controls = h("p", { className: "bar" }, play, readout, back, mute, enlarge);
  return { controls, events, seek, time: () => time };
}
