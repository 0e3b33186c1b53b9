// Two commits compared: from stored values, or with an id as measured again.
import { address, go, query } from "./address.js";
import { call, follow, isPending } from "./api.js";
import { filterForm, FILTERS, pick, valuesOf } from "./controls.js";
import { fill, h } from "./dom.js";
import { change, count, interval, number } from "./format.js";
import { parsePairs, spreadLabels } from "./pairs.js";
import * as parts from "./parts.js";
import { table } from "./table.js";

/** @type {import("./controls.js").Field[]} */
const FIELDS = [
  { name: "base", label: "Base", required: true },
  { name: "head", label: "Head", required: true },
  { name: "label", label: "Values of the label", hint: "commit", size: 14 },
  { name: "threshold", label: "Threshold", hint: "2%", size: 7 },
  { name: "name", label: "Only this name" },
  FILTERS.labels,
  FILTERS.mode,
  FILTERS.host,
];

/** What needs attention comes first. */
const VERDICTS = [
  ...["failed", "missing", "not_comparable", "slower"],
  ...["faster", "inconclusive", "no_baseline", "same"],
];

/** @param {ComparisonItem} item */
const urgency = (item) => VERDICTS.indexOf(item.verdict);

/** @param {ComparisonSide | null} side */
const sideLink = (side) =>
  side && parts.jobLink(side.job, number(side.value), side.value !== null && !side.stable && "?");

/** @param {ComparisonItem} item */
const remarks = ({ detail, changes }) => [
  detail,
  ...changes.map(({ output, base, head }) =>
    h("div", {}, `${output} changed from ${JSON.stringify(base)} to ${JSON.stringify(head)}`),
  ),
];

/** @param {Comparison} comparison */
function itemTable({ items, label, id }) {
  const cpuOf = (/** @type {ComparisonItem} */ item) => (item.head ?? item.base)?.cpu_model;
  /** @type {import("./table.js").Column<ComparisonItem>[]} */
  const columns = [
    { title: "Verdict", cell: (item) => parts.badge(item.verdict), order: urgency },
    {
      title: "Name",
      style: "name",
      cell: ({ name }) => parts.link(address("history", { name, by: label }), name),
      order: (item) => item.name,
    },
    { title: "Of", cell: (item) => item.key ?? item.mode },
    { title: "Base", style: "number", cell: (item) => sideLink(item.base) },
    { title: "Head", style: "number", cell: (item) => sideLink(item.head) },
    { title: "Change", style: "number", cell: (i) => change(i.ratio), order: (i) => i.ratio },
    { title: "Interval", style: "number muted", cell: (item) => interval(item, change) },
  ];

  if (id) columns.push({ title: "Rounds", style: "number", cell: (item) => count(item.runs) });
  if (new Set(items.map(cpuOf)).size > 1)
    columns.push({ title: "CPU", style: "name", cell: cpuOf });
  columns.push({ title: "Note", style: "rest muted", cell: remarks });
  return table(
    [...items].sort((a, b) => urgency(a) - urgency(b)),
    columns,
    { inAddress: true },
  );
}

/**
 * @param {Comparison} comparison
 * @param {string} junit the path of its export
 */
function report(comparison, junit) {
  const { id, state, passed, verdicts, done, total } = comparison;
  const tally = VERDICTS.filter((verdict) => verdicts[verdict]).map((verdict) =>
    h("span", {}, `${count(verdicts[verdict])} `, parts.badge(verdict)),
  );
  const overall = state !== "done" ? state : passed ? "passed" : "not_passed";

  return [
    h(
      "p",
      { className: "headline", role: "status" },
      h("strong", {}, parts.badge(overall)),
      `${comparison.label} ${comparison.head} against ${comparison.base}, ` +
        (id ? `measured again: ${count(done)} of ${count(total)} benchmarks` : "as stored"),
    ),
    comparison.detail && h("p", "notice warn", comparison.detail),
    parts.toolbar(
      tally,
      h("span", "spacer"),
      isPending(comparison)
        ? parts.action("Cancel", () => call(`comparisons/${id}`, { method: "DELETE" }))
        : parts.exportButton("Export JUnit", junit, "comparison.xml"),
    ),
    itemTable(comparison),
    comparison.items.length > 0 && h("p", "muted", "A value with ? is not stable."),
  ];
}

/** @param {HTMLFormElement} form */
async function measureAgain(form) {
  if (!form.reportValidity()) return;
  const values = pick(FIELDS, valuesOf(form));
  const body = JSON.stringify({ ...values, labels: parsePairs("Labels", values.labels) });
  /** @type {Comparison} */
  const { id } = await call("comparisons", { method: "POST", body });

  go(address(`compare/${id}`, values));
}

/** @param {import("./address.js").Visit} visit */
export async function showComparison({ root, id, params, signal }) {
  const values = pick(FIELDS, params);
  const form = filterForm("compare", FIELDS, values, "Compare stored");
  const [shown, trouble] = [h("div"), h("div")];

  form.append(parts.action("Measure again", () => measureAgain(form)));
  root.append(h("h1", {}, "Compare"), form, shown, trouble);
  if (!id && !(values.base && values.head))
    return shown.append(
      parts.empty(
        "Give two values of a label, such as two commits. Stored values give a quick look; " +
          "measuring both sides again, in turns on one core, decides small changes.",
      ),
    );
  const path = id ? `comparisons/${id}` : "compare";
  const terms = id ? {} : spreadLabels(values);
  const show = (/** @type {Comparison} */ now) =>
    fill(shown, report(now, path + query({ ...terms, format: "junit" })));
  /** @type {Comparison} */
  const comparison = await call(path + query(terms), { signal });

  show(comparison);
  parts.attempt(trouble, () => follow(path, comparison, signal, show));
}
