// JSON without rounding: a register's value may have more digits than a double holds.

const LONG_INTEGER = /(?:^|[:,[\s])-?\d{16}/;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/**
 * A decimal integer as a number, or if that would round it as the hex string that the API also
 * takes. Other text stays as it is.
 * @param {string} text
 */
export function exactInteger(text) {
  if (!/^-?(0|[1-9]\d*)$/.test(text)) return text;
  if (Number.isSafeInteger(Number(text))) return Number(text);
  return text.replace(/\d+/, (digits) => `0x${BigInt(digits).toString(16)}`);
}

/**
 * @param {string} text
 * @returns {unknown}
 */
export function parseJson(text) {
  /** @param {string} token */
  const spare = (token) =>
    /^-?\d{16,}$/.test(token) ? JSON.stringify(exactInteger(token)) : token;

  return JSON.parse(LONG_INTEGER.test(text) ? text.replace(STRING_OR_NUMBER, spare) : text);
}
