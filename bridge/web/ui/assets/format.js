// Times, sizes and data, as people read them.

/** @param {number} seconds */
export function clock(seconds) {
  const whole = Math.floor(Math.max(seconds, 0));
  return `${Math.floor(whole / 60)}:${String(whole % 60).padStart(2, "0")}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  return seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`;
}

/** @param {number} unixSeconds */
export function moment(unixSeconds) {
  const date = new Date(unixSeconds * 1000);
  const today = date.toDateString() === new Date().toDateString();
  const day = /** @type {const} */ ({ month: "short", day: "numeric" });
  return date.toLocaleString([], { ...(today ? {} : day), hour: "numeric", minute: "2-digit" });
}

/** @param {number} bytes */
export function size(bytes) {
  return bytes < 2 ** 20 ? `${Math.ceil(bytes / 1024)} KiB` : `${(bytes / 2 ** 20).toFixed(1)} MiB`;
}

/** @param {number} number @param {string} noun */
export function count(number, noun) {
  return `${number} ${noun}${number === 1 ? "" : "s"}`;
}

/** Indent JSON, and shorten what would flood the page, such as a file. @param {unknown} value */
export function pretty(value) {
  /** @type {(key: string, item: unknown) => unknown} */
  const shorten = (_, item) =>
    typeof item === "string" && item.length > 2000
      ? `${item.slice(0, 2000)}… (${count(item.length, "character")})`
      : item;
  return JSON.stringify(value, shorten, 2);
}
