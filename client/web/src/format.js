// Numbers and times as text. What is missing reads "n/a", never 0.

/** @typedef {number | null | undefined} Value */

/** @param {Intl.NumberFormatOptions} options */
function formatter(options) {
  const { format } = new Intl.NumberFormat("en-US", options);

  return (/** @type {Value} */ value) => (value == null ? "n/a" : format(value));
}

/** @param {number} digits */
const fixed = (digits) => ({ minimumFractionDigits: digits, maximumFractionDigits: digits });

const tiny = formatter({ maximumSignificantDigits: 2 });
const small = formatter(fixed(3));
const large = formatter(fixed(2));
const signed = formatter({ style: "percent", signDisplay: "exceptZero", ...fixed(1) });

export const count = formatter({ maximumFractionDigits: 1 });
export const percent = formatter({ style: "percent", ...fixed(1) });

/** @param {Value} value */
export function number(value) {
  const size = Math.abs(value ?? 0);

  if (size >= 1000 && Number.isInteger(value)) return count(value);
  return (size >= 0.9995 ? large : size >= 0.01 || !size ? small : tiny)(value);
}

/** @param {Value} ratio */
export const change = (ratio) => signed(ratio == null ? null : ratio - 1);

/** @param {{low: Value, high: Value}} range */
export const interval = ({ low, high }, format = number) =>
  low == null || high == null ? "n/a" : `${format(low)} to ${format(high)}`;

/**
 * @param {Value} value
 * @param {Bound | undefined} bound
 */
export const bounded = (value, bound) =>
  (bound === "upper" && value != null ? "≤ " : "") + number(value);

/** @param {number} offset */
export const hex = (offset) => `0x${offset.toString(16)}`;

/** @param {string} timestamp in UTC, as the daemon gives it and as filters read it */
export const time = (timestamp) => timestamp.slice(0, 19).replace("T", " ");

/** @param {string} name of the API's, such as no_baseline */
export const words = (name) => name.replaceAll("_", " ");

/**
 * @param {string} text
 * @param {number} length
 */
export const shorten = (text, length) =>
  text.length > length ? `${text.slice(0, length - 1)}…` : text;
