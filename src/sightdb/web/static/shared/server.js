// Calls the JSON interface.
import { report } from "./messages.js";

/** A failure that is explained to the user, and is no fault in the page. */
export class Refusal extends Error {
  /** The HTTP status, or 0 if the server did not answer. */
  status = 0;
  /** Where in a query the fault is. @type {number | undefined} */
  position;
}

/**
 * Returns a path with parameters, leaving out the empty ones.
 * @param {string} path
 * @param {Record<string, string | number | null | undefined>} values
 */
export function address(path, values) {
  const given = Object.entries(values).filter(([, value]) => (value ?? "") !== "");
  const query = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  return query.size ? `${path}?${query}` : path;
}

/**
 * Returns a successful response, or throws a Refusal.
 * @param {string} url
 * @param {RequestInit} [options]
 */
export async function request(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new Refusal(
      "The sightdb server does not answer. It may have been stopped, or the network may be down.",
    );
  });
  if (response.ok) return response;
  const { error, position } = await response.json().catch(() => ({
    error: "sightdb met a fault of its own; the server's output has the details",
  }));
  const cause =
    response.status === 401 ? "The server has been restarted, so you need to sign in again." : error;
  throw Object.assign(new Refusal(cause), { status: response.status, position });
}

/** Returns the warnings that came with a response. @type {(response: Response) => string[]} */
export const noticesOf = (response) => JSON.parse(response.headers.get("sightdb-notices") ?? "[]");

/**
 * Returns the JSON answer of a route under /api, and shows its warnings.
 * @param {string} path
 * @param {object | null} [body]
 * @param {string} [method]
 */
export async function api(path, body = null, method = body ? "POST" : "GET") {
  const headers = { "content-type": "application/json", prefer: "respond-async" };
  const response = await request(`/api${path}`, { method, headers, body: body && JSON.stringify(body) });
  if (noticesOf(response).length) report(noticesOf(response).join(" "));
  return response.json();
}

/**
 * Has the browser save a file. It asks twice, so that a refusal is shown here and does not replace the page.
 * @param {string} url
 */
export async function download(url) {
  await (await request(url)).body?.cancel();
  Object.assign(document.createElement("a"), { href: url, download: "" }).click();
}
