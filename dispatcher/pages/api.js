// The dispatcher's API, and the page's own address.

export class Refusal extends Error {}

/** A path whose parts may be any text, with those of `query` that have a value. */
export function address(parts, query = {}) {
  const given = Object.entries(query).filter(([, value]) => (value ?? "") !== "");
  const search = given.length ? `?${new URLSearchParams(given)}` : "";
  return `/${parts.map(encodeURIComponent).join("/")}${search}`;
}

async function call(parts, query, options) {
  // Built on the origin, as fetch refuses an address that has a login in it.
  const response = await fetch(location.origin + address(["api", "v1", ...parts], query), options);
  const body = await response.json();
  if (!response.ok) throw new Refusal(body.error);
  return body;
}

export const get = (parts, query) => call(parts, query, { signal: AbortSignal.timeout(60_000) });

export function post(parts, body) {
  const headers = { "Content-Type": "application/json" };
  return call(parts, {}, { method: "POST", headers, body: JSON.stringify(body) });
}

export const setting = (name) => new URLSearchParams(location.search).get(name);

/** Keeps choices in the address, so that a link shows what its sender saw. */
export function choose(settings) {
  const query = { ...Object.fromEntries(new URLSearchParams(location.search)), ...settings };
  history.replaceState(null, "", address([], query).replace("/", location.pathname));
  refresh();
}

export const refresh = () => dispatchEvent(new Event("perflane:refresh"));
export const redraw = () => dispatchEvent(new Event("perflane:redraw"));
