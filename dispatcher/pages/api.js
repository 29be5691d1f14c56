// The dispatcher's API, and the page's own address.

const READ_PATIENCE_MS = 60_000;
const CHANGE_PATIENCE_MS = 15_000;

/** The dispatcher answered, and said no. */
export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** Whether asking again would get the same answer. */
export const isLasting = (error) => error instanceof Refusal && error.status < 500 && error.status !== 429;

export class Silence extends Error {
  message = "the dispatcher does not answer";
}

/** Any other error is a fault of the page. */
export const isExpected = (error) => error instanceof Refusal || error instanceof Silence;

export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

let reads = new AbortController();
/** The idempotency keys of changes that got no answer, so that a second try cannot act twice. */
const unanswered = new Map();

/** A path whose parts may be any text, with those of `query` that have a value. */
export function address(parts, query = {}) {
  const given = Object.entries(query).filter(([, value]) => (value ?? "") !== "");
  const search = given.length ? `?${new URLSearchParams(given)}` : "";
  return `/${parts.map(encodeURIComponent).join("/")}${search}`;
}

async function call(parts, query, options) {
  let response, body;
  try {
    // Built on the origin, as fetch refuses an address that has a login in it.
    response = await fetch(location.origin + address(["api", "v1", ...parts], query), options);
    body = response.status === 204 ? null : await response.json();
  } catch (error) {
    throw error.name === "AbortError" && options.signal.reason?.name === "AbortError" ? error : new Silence();
  }
  if (!response.ok) throw new Refusal(body.error, response.status);
  return body;
}

export const get = (parts, query) => call(parts, query, { signal: AbortSignal.any([reads.signal, AbortSignal.timeout(READ_PATIENCE_MS)]) });

/** A build's summary and what it is running, without any of the results so far. */
export const getProgress = (build) => get(["builds", build, "progress"], { after: Number.MAX_SAFE_INTEGER });

/** Aborts when the dispatcher is back after an outage. */
export const abandoned = () => reads.signal;

export function abandonRequests() {
  reads.abort();
  reads = new AbortController();
}

/** `body` and `query` may be left out. */
export async function send(method, parts, body, query) {
  const request = JSON.stringify([method, parts, body, query]);
  if (!unanswered.has(request)) unanswered.set(request, crypto.getRandomValues(new Uint32Array(4)).join("-"));
  const headers = { "Content-Type": "application/json", "Idempotency-Key": unanswered.get(request) };
  try {
    const answer = await call(parts, query, { method, headers, body: JSON.stringify(body), signal: AbortSignal.timeout(CHANGE_PATIENCE_MS) });
    unanswered.delete(request);
    return answer;
  } catch (error) {
    if (isLasting(error)) unanswered.delete(request);
    throw error;
  }
}

export const post = (parts, body, query) => send("POST", parts, body, query);

export const setting = (name) => new URLSearchParams(location.search).get(name);

/** Keeps choices in the address, so that a link shows what its sender saw. Fetches nothing. */
export function remember(settings) {
  const query = { ...Object.fromEntries(new URLSearchParams(location.search)), ...settings };
  const search = address([], query).slice(1);
  // Unlike `location`, `document.URL` keeps a login, which the new address must have too.
  history.replaceState(null, "", new URL(location.pathname + search + location.hash, document.URL));
}

/** For choices that change what the page loads. */
export function choose(settings) {
  remember(settings);
  return refresh();
}

/** Makes the handler of a search through what the page has already loaded. */
export const narrow = (name) => (value) => {
  remember({ [name]: value });
  redraw();
};

/** Resolves once the page has been loaded again. */
export const refresh = () => new Promise((loaded) => dispatchEvent(new CustomEvent("perflane:refresh", { detail: { loaded } })));
export const redraw = () => dispatchEvent(new Event("perflane:redraw"));
