// Writes names, numbers and times as the page shows them.

/** @type {(name: string) => string} */
export const quoted = (name) => `"${name.replaceAll('"', '""')}"`;

const NEEDS_QUOTES = /\b(and|or|not|above|below|inside|near|of)\b|[^\p{L}\p{N} -]/iu;

/** Returns a class's name as a query takes it. @type {(name: string) => string} */
export const asTerm = (name) => (NEEDS_QUOTES.test(name) ? quoted(name) : name);

/** @type {(path: string) => string} */
export const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);

/** Returns a time in a video, like 0:07 or 1:02:07. @type {(seconds: number) => string} */
export const clock = (seconds) =>
  new Date(1000 * seconds)
    .toISOString()
    .slice(11, 19)
    .replace(/^(00:)?0?/, "");

/** @type {(text: string) => string} */
export const dateTime = (text) =>
  new Date(text).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

/** @type {(count: number, one: string, many?: string) => string} */
export const counted = (count, one, many = `${one}s`) =>
  `${count.toLocaleString()} ${count === 1 ? one : many}`;

/** Gives a message its full stop, and its capital unless it starts with a path. @type {(text: string) => string} */
export const sentence = (text) =>
  text.replace(/^(?!sightdb)[a-z](?=[a-z]* )/, (first) => first.toUpperCase()).replace(/(?<![.?…])$/, ".");

/** @type {(measured: Measured) => string} */
export const apOf = ({ ap, ap_objects }) =>
  ap === null ? "" : `${ap.toFixed(3)} on ${counted(ap_objects ?? 0, "object")}`;

/** Says what a sweep that has ended did. @type {(counts: SweepCounts) => string} */
export function sweepOutcome({ files, failed, unchanged, unreachable, detections }) {
  const parts = [
    files && `${counted(files, "file")} swept, with ${counted(detections, "detection")}`,
    failed && `${counted(failed, "file")} failed`,
    unreachable && `${counted(unreachable, "file")} could not be reached`,
    unchanged && `${counted(unchanged, "file")} unchanged`,
  ];
  return (
    (files || failed || unreachable ? "" : "Nothing to do: ") +
    (parts.filter(Boolean).join("; ") || "no files")
  );
}
