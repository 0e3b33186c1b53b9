// The result of a job that is done.
import { h } from "./dom.js";
import { bounded, count, hex, interval, number, words } from "./format.js";
import { heatListing } from "./heat_listing.js";
import { printPairs } from "./pairs.js";
import { disclosure, facts, muted, section, stability } from "./parts.js";
import { Table, table } from "./table.js";

/**
 * @param {Result} result
 * @param {string} key of a measurement
 */
const study = (result, key) =>
  key === "latency" || key === "inverse_throughput" ? result[key] : undefined;

/**
 * @param {Result} result
 * @param {Measurement} measurement
 * @param {boolean} exact it is a count of instructions
 */
export const measuredValue = (result, { key, per_snippet }, exact) =>
  exact ? count(per_snippet) : bounded(per_snippet, study(result, key)?.bound);

/** @param {Result} result */
function headline(result) {
  const exact = Boolean(result.counts);
  const leading = result.measurements.filter(({ key }, i) => !i || study(result, key));

  return h(
    "p",
    { className: "headline", role: "status" },
    leading.map((value) =>
      h(
        "span",
        {},
        h("strong", {}, measuredValue(result, value, exact)),
        " ",
        study(result, value.key) && "cycles of ",
        words(value.key),
      ),
    ),
    stability(result.stable),
  );
}

/** @param {Result} result */
function measurements(result) {
  const title = result.form ? "Value" : result.returned ? "Per call" : "Per snippet";

  return table(result.measurements, [
    { title: "Measurement", cell: ({ key }) => key },
    { title, style: "number", cell: (value) => measuredValue(result, value, false) },
    { title: "Interval", style: "number", cell: (value) => interval(value) },
    { title: "Per instruction", style: "number", cell: (value) => number(value.per_instruction) },
    { title: "Samples", style: "number", cell: ({ samples }) => count(samples) },
    {
      title: "Note",
      style: "rest muted",
      cell: ({ key }) => result.unavailable?.[key] ?? study(result, key)?.why,
    },
  ]);
}

/** @param {LatencyPair[]} pairs */
const latencyPairs = (pairs) =>
  table(pairs, [
    { title: "From", style: "code", cell: ({ from }) => from },
    { title: "To", style: "code", cell: ({ to }) => to },
    { title: "Kind", cell: ({ kind }) => kind },
    { title: "Cycles", style: "number", cell: ({ cycles, bound }) => bounded(cycles, bound) },
    { title: "State", cell: ({ stable }) => stable !== undefined && stability(stable) },
    { title: "Note", style: "rest muted", cell: ({ why, error }) => error?.detail ?? why },
  ]);

/** @param {Decode} decode */
const paces = (decode) =>
  table(/** @type {(keyof Decode)[]} */ (["decoding", "execution", "combined"]), [
    { title: "Part", cell: (part) => part },
    { title: "ns", style: "number", cell: (part) => number(decode[part].ns_per_instruction) },
    { title: "Interval", style: "number", cell: (part) => interval(decode[part]) },
    { title: "MIPS", style: "number", cell: (part) => count(decode[part].mips) },
  ]);

/** @param {Result} result */
const validation = (result) =>
  table(Object.entries(result.validation), [
    { title: "Counter", cell: ([name]) => name },
    { title: "Count", style: "number", cell: ([, value]) => count(value) },
    {
      title: "Why it was not read",
      style: "rest muted",
      cell: ([name, value]) => value === null && result.unavailable?.[name],
    },
  ]);

/**
 * @param {Code} code
 * @param {number} [culprit] the offset of an instruction to mark
 */
export function disassembly(code, culprit) {
  const listing = new Table(
    [
      { title: "Offset", style: "number muted", cell: ({ offset }) => hex(offset) },
      {
        title: "Instruction",
        style: "code rest",
        cell: ({ text, target }) => [text, target && muted(`  # ${target}`)],
      },
    ],
    code.instructions,
    { decorate: (element, { offset }) => element.classList.toggle("culprit", offset === culprit) },
  );

  return section("Disassembly", listing.element);
}

/**
 * @param {string} title
 * @param {unknown} value
 */
export const jsonDisclosure = (title, value) =>
  value !== undefined && disclosure(title, () => h("pre", {}, JSON.stringify(value, null, 2)));

/** @param {Result} result */
function circumstances({ host, cpu, clock, nanoseconds, form, note, returned, buffers }) {
  const place = [host.hostname, host.cpu_model, cpu !== null && `CPU ${cpu}`, `clock ${clock}`];

  return facts({
    Form: form && h("code", {}, form.text),
    Note: note,
    Time: nanoseconds != null && `${number(nanoseconds)} ns`,
    Returned: returned && h("code", {}, printPairs(returned)),
    Buffers: buffers?.map(({ index, digest }) => h("div", "code", `${index}: ${digest}`)),
    Host: place.filter(Boolean).join(" · "),
  });
}

/**
 * @param {string} id of the job
 * @param {Result} result
 */
export function resultParts(id, result) {
  const { counts, latency, decode, code } = result;

  return [
    headline(result),
    !result.stable && h("p", "notice warn", result.unstable ?? "The result is not stable."),
    !counts && measurements(result),
    circumstances(result),
    latency?.pairs.length ? section("Latency of each pair", latencyPairs(latency.pairs)) : null,
    decode && section("Time per instruction", paces(decode)),
    counts ? heatListing(id, counts) : code && disassembly(code),
    section("Validation counters", validation(result)),
    jsonDisclosure("Starting state", result.start),
    jsonDisclosure("Method", result.method),
    jsonDisclosure("Summary of the code", result.summary),
    jsonDisclosure("Host", result.host),
  ];
}
