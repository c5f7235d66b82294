// Values that last as long as the browser's tab, across its pages and reloads.

/** @type {<Value>(key: string, otherwise: Value) => Value} */
export const recall = (key, otherwise) => JSON.parse(sessionStorage.getItem(key) ?? "null") ?? otherwise;

/** @type {(key: string, value: unknown) => void} */
export const remember = (key, value) => sessionStorage.setItem(key, JSON.stringify(value));

/** Returns a unique name. `crypto.randomUUID` is absent under plain HTTP, as on a phone. */
export const randomName = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
