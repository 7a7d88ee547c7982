import { readFileSync } from "node:fs";

/** What these processes hold, in megabytes. Linux only. @param {(number | undefined)[]} processes */
export function megabytes(processes) {
  const own = (/** @type {number | undefined} */ id) => Number(readFileSync(`/proc/${id}/status`, "utf8").match(/RssAnon:\s*(\d+)/)?.[1]);
  return Math.round(processes.map(own).reduce((a, b) => a + b) / 1000);
}
