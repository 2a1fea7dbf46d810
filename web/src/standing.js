// How a node or a sensor stands now. Once a new level has been learned, the posterior watches for the next change and
// falls back, though the alarm is still open. What is under an alarm must stay lit all the same.

import { badge, heat } from "./shared/parts.js";

/** @import { Alarm, NodeStatus, SensorStatus } from "./shared/types.js" */
/** @typedef {NodeStatus & { status: "watching" | "suspect" | "changed" | "silent" | "muted" }} Standing */

/**
 * @param {NodeStatus[]} nodes
 * @param {Alarm[]} open
 * @returns {Standing[]}
 */
export function standings(nodes, open) {
  const alarms = new Map(open.map((alarm) => [alarm.id, alarm]));
  return nodes.map((node) => {
    const alarm = alarms.get(node.alarm ?? "");
    const blame = alarm?.kind === "silence" ? undefined : alarm?.suspects.find((suspect) => suspect.node === node.name);
    return { ...node, status: status(node, alarm), probability: Math.max(node.probability, blame?.probability ?? 0) };
  });
}

/**
 * @param {NodeStatus} node
 * @param {Alarm | undefined} alarm
 */
function status(node, alarm) {
  if (node.muted_until !== null) return "muted";
  if (node.alarm === null) return "watching";
  if (alarm?.kind === "silence") return "silent";
  return alarm?.node === node.name ? "changed" : "suspect";
}

/** @param {SensorStatus} sensor */
export const sensorHeat = ({ status, probability }) => (status === "changed" ? 1 : heat(probability));

/** @param {SensorStatus} sensor */
export function sensorBadge({ status, learning, stale, time }) {
  if (stale) return badge("stale");
  if (time === null && status !== "muted") return badge("learning", "no readings yet");
  return status === "learning" && learning
    ? badge(status, `learning, ${learning.seen} of ${learning.needed}`)
    : badge(status);
}
