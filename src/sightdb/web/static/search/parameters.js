// The parameters of the search page's address, which are those of /api/search.

/** What is searched for, as opposed to where. These changes remove it. */
export const NO_SUBJECT = { q: "", like: "", example: "", box: "" };

/** Returns this page's address with some parameters changed. @param {Changes} changes */
export function searchAddress(changes) {
  const parameters = new URLSearchParams(location.search);
  for (const [name, values] of Object.entries(changes)) {
    parameters.delete(name);
    for (const value of [values].flat().filter(Boolean)) parameters.append(name, value);
  }
  parameters.sort();
  return parameters.size ? `/?${parameters}` : "/";
}
