// Calls to the server. Addresses are relative, so the page works under any path behind a proxy.

/** A request that hangs longer than this counts as a lost connection. */
const TIMEOUT_MS = 10_000;

/** @typedef {Record<string, string | number | boolean | string[] | null | undefined>} Query */

export class Failure extends Error {
  /**
   * @param {number} status 0 if nothing answered
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  /** Whether waiting may cure it. */
  get passing() {
    return this.status === 0 || this.status >= 502;
  }
}

/**
 * `?a=1&b=2`, with a list repeating its key and empty values left out.
 * @param {Query} query
 */
export function queryString(query) {
  const pairs = Object.entries(query).flatMap(([key, value]) => [value || []].flat().map((one) => [key, String(one)]));
  return pairs.length > 0 ? `?${new URLSearchParams(pairs)}` : "";
}

/**
 * @param {string[]} path the parts after `v1`
 * @param {Query} [query]
 */
export const address = (path, query = {}) =>
  new URL(`v1/${path.map(encodeURIComponent).join("/")}${queryString(query)}`, location.href);

/**
 * @param {URL} url
 * @param {RequestInit} options
 * @returns {Promise<any>}
 */
async function call(url, options) {
  /** @returns {never} */
  const lost = () => {
    throw new Failure(0, "the server does not answer");
  };
  const response = await fetch(url, { ...options, cache: "no-store", signal: AbortSignal.timeout(TIMEOUT_MS) }).catch(
    lost,
  );
  const text = await response.text().catch(lost);
  // A proxy's error page is not JSON.
  const body = response.headers.get("content-type")?.includes("json") ? JSON.parse(text) : undefined;
  if (!response.ok) throw new Failure(response.status, body?.error ?? `the answer was ${response.status}`);
  return body;
}

/**
 * @param {string[]} path
 * @param {Query} [query]
 */
export const get = (path, query) => call(address(path, query), {});

/**
 * @param {string[]} path
 * @param {object} [body]
 */
export const post = (path, body) =>
  call(address(path), { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) });

/**
 * Trades a token for a cookie that scripts cannot read. The token itself is kept nowhere.
 * @param {string} token
 */
export const signIn = (token) =>
  call(address(["session"]), { method: "POST", headers: { authorization: `Bearer ${token}` } });

export const signOut = () => call(address(["session"]), { method: "DELETE" });

/**
 * For `.catch` on what a page can do without. An alarm must still show if its network is overloaded or deleted.
 * @param {unknown} error
 */
export function optional(error) {
  if (error instanceof Failure && (error.status === 404 || error.status >= 500)) return undefined;
  throw error;
}
