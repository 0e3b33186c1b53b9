// Labels and registers as they are typed: commit=4f2a note="two words".

const WORD = String.raw`"(?:[^"\\]|\\.)*"|[^\s=",]+`;
const PAIR = new RegExp(String.raw`^(${WORD})\s*=\s*(${WORD})(?:[\s,]+|$)`);

/** @param {string} word */
const unquote = (word) => (word.startsWith('"') ? String(JSON.parse(word)) : word);

/** @param {string} text */
const quote = (text) => (/^[^\s=",]+$/.test(text) ? text : JSON.stringify(text));

/**
 * @param {string} field names the text in an error
 * @param {string} text
 * @returns {Texts}
 */
export function parsePairs(field, text = "") {
  const pairs = new Map();

  for (let rest = text.trim(); rest;) {
    const match = PAIR.exec(rest);

    if (!match)
      throw new Error(`${field}: write key=value, or key="a value"; this is neither: ${rest}`);
    if (pairs.has(unquote(match[1]))) throw new Error(`${field}: ${match[1]} is given twice`);
    pairs.set(unquote(match[1]), unquote(match[2]));
    rest = rest.slice(match[0].length);
  }
  return Object.fromEntries(pairs);
}

/** @param {Record<string, string | number>} pairs */
export const printPairs = (pairs = {}) =>
  Object.entries(pairs)
    .map(([key, value]) => `${quote(key)}=${quote(String(value))}`)
    .join(" ");

/**
 * A filter form's values as the API's parameters, in which each label is one of its own.
 * @param {Texts} values
 * @returns {Texts}
 */
export function spreadLabels({ labels, ...others }) {
  for (const [key, value] of Object.entries(parsePairs("Labels", labels)))
    others[`label.${key}`] = value;
  return others;
}
