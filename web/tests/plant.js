// A small network whose alarms come exactly when a test wants them.

/** @typedef {Awaited<ReturnType<typeof import("./harness.js").serve>>} Server */

export const START = Date.UTC(2024, 0, 15, 3, 0, 0) / 1000;

/**
 * @param {number} mean
 * @param {number} broken
 */
const gauge = (mean, broken) => ({
  before: { kind: "gaussian", mean, sd: 0.25 },
  after: { kind: "gaussian", mean: broken, sd: 0.25 },
});

/**
 * Defines it, and sends a minute of normal readings from `START` on. Each call of `run` sends the seconds that follow.
 * @param {Server} server
 */
export async function plant({ call }, { pump = "pump", vibration = "vibration" } = {}) {
  await call("PUT", "networks/plant", {
    change_probability: 1e-4,
    recovery_probability: 1e-3,
    silent_after: "never",
    nodes: { [pump]: { labels: { site: pump } }, valve: {} },
    sensors: {
      [vibration]: { nodes: [pump], ...gauge(2, 4) },
      position: { nodes: ["valve"], ...gauge(50, 48) },
      flow: { nodes: [pump, "valve"], ...gauge(12, 9) },
    },
  });
  let time = START;
  const run = (/** @type {"pump" | "valve" | "nothing"} */ broken, seconds = 10) => {
    const observations = Array.from({ length: seconds }, () => {
      const noise = Math.sin(time * 7) / 100;
      const readings = {
        [vibration]: (broken === "pump" ? 4 : 2) + noise,
        position: (broken === "valve" ? 48 : 50) + noise,
        flow: (broken === "nothing" ? 12 : 9) + noise,
      };
      return { time: time++, readings };
    });
    return call("POST", "networks/plant/observations", observations);
  };
  await run("nothing", 60);
  return { run };
}
