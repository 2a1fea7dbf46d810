// The addresses of pages. All that a page shows follows from its address, so any of them can be shared.

import { queryString } from "./api.js";

/** @import { Query } from "./api.js" */

/**
 * @param {string[]} path
 * @param {Query} [query]
 */
export const link = (path, query = {}) => `#/${path.map(encodeURIComponent).join("/")}${queryString(query)}`;

/** @param {string} id */
export const alarmLink = (id) => link(["alarms", id]);

/** @param {string} network */
export const networkLink = (network) => link(["networks", network]);

/**
 * @param {string} network
 * @returns {import("./shared/types.js").Links}
 */
export const linksIn = (network) => ({
  node: (name) => link(["networks", network, "nodes", name]),
  sensor: (name) => link(["networks", network, "sensors", name]),
});

export function currentRoute() {
  const [path, ...query] = location.hash.replace(/^#\/?/, "").split("?");
  return { path: path.split("/").filter(Boolean).map(decode), query: new URLSearchParams(query.join("?")) };
}

/**
 * A link that was cut short names nothing, and its page says so.
 * @param {string} part
 */
function decode(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}
