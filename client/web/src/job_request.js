// From the values of the form in "Try" to a request, and back.
import { call } from "./api.js";
import { exactInteger, parseJson } from "./json.js";
import { parsePairs, printPairs } from "./pairs.js";

const CODE_KINDS = /** @type {const} */ (["asm", "hex", "instruction", "object"]);

/**
 * @param {JobRequest} request
 * @returns {Texts}
 */
export function valuesOfRequest(request) {
  const { symbol, args, name, labels, mode, registers, init, counters, on, ...more } = request;
  const kind = CODE_KINDS.find((key) => key in request) ?? "asm";

  delete more[kind];
  return {
    kind,
    code: kind === "object" ? "" : (request[kind] ?? ""),
    symbol: symbol ?? "",
    args: (args ?? []).map(printArgument).join(" "),
    name: name ?? "",
    labels: printPairs(labels),
    mode: mode ?? "",
    registers: printPairs(registers),
    init: init ?? "",
    counters: (counters ?? []).join(" "),
    on: on ? JSON.stringify(on) : "",
    more: Object.keys(more).length ? JSON.stringify(more) : "",
  };
}

/** @param {Members} argument as one word of the notation that the daemon reads */
function printArgument(argument) {
  const [[kind, value]] = Object.entries(argument);
  const parts = value instanceof Object ? Object.entries(value).map((p) => p.join("=")) : [value];

  return [kind, ...parts].join(":").replace(/\s/g, "");
}

/** @param {string} text */
const splitWords = (text = "") => text.split(/[\s,]+/).filter(Boolean);

/** @param {string} text */
function parseMore(text) {
  try {
    const members = parseJson(text.trim() || "{}");

    if (members instanceof Object && !Array.isArray(members)) return members;
  } catch {
    // The same advice serves for malformed JSON.
  }
  throw new Error('Other fields: write a JSON object, such as {"unroll": 100}');
}

/**
 * All fields but the code and the arguments.
 * @param {Texts} values
 * @returns {Members}
 */
function fieldsOf(values) {
  const registers = Object.entries(parsePairs("Registers", values.registers));
  const fields = Object.entries({
    name: values.name,
    mode: values.mode,
    on: values.on && JSON.parse(values.on),
    symbol: values.symbol?.trim(),
    init: values.init?.trim(),
    labels: parsePairs("Labels", values.labels),
    counters: splitWords(values.counters),
    registers: Object.fromEntries(registers.map(([name, text]) => [name, exactInteger(text)])),
  });
  const given = fields.filter(([, value]) => Object.keys(value ?? "").length);

  return { ...Object.fromEntries(given), ...parseMore(values.more) };
}

/**
 * @param {Texts} values
 * @param {Blob | undefined} object
 * @returns {Promise<Job | Batch>} a batch if it runs on each CPU model
 */
export function submitJob(values, object) {
  const fields = fieldsOf(values);
  const args = splitWords(values.args);
  const isObject = values.kind === "object";

  if (isObject && !object) throw new Error("Choose an object file, as made by cc -c.");
  if (!isObject && !args.length) {
    const body = JSON.stringify({ [values.kind]: values.code, ...fields });

    return call("jobs", { method: "POST", body });
  }

  // Only an upload's query takes arguments in short.
  const search = new URLSearchParams(args.map((text) => ["arg", text]));
  for (const [key, value] of Object.entries(fields))
    search.set(key, typeof value === "string" ? value : JSON.stringify(value));
  return call(`jobs?${search}`, {
    method: "POST",
    headers: { "Content-Type": isObject ? "application/x-object" : "text/x-asm" },
    body: isObject ? object : values.code,
  });
}

/** @param {JobRequest} request */
export function objectOfRequest({ object }) {
  if (!object) return undefined;
  return new Blob([Uint8Array.from(atob(object), (character) => character.charCodeAt(0))]);
}
