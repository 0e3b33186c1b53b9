// Browsing, filtering and exporting jobs that have ended.
import { address, go, query } from "./address.js";
import { call, follow, isPending } from "./api.js";
import { filterForm, FILTERS, pick } from "./controls.js";
import { fill, h } from "./dom.js";
import { count, interval, time, words } from "./format.js";
import { spreadLabels } from "./pairs.js";
import * as parts from "./parts.js";
import { measuredValue } from "./result.js";
import { table } from "./table.js";

/** @type {import("./controls.js").Field[]} */
const FIELDS = [
  { name: "name", label: "Name, exactly", size: 16 },
  FILTERS.labels,
  FILTERS.mode,
  { name: "state", label: "State", choices: [["", "any"], "done", "failed", "cancelled"] },
  {
    name: "stable",
    label: "Stable",
    choices: [
      ["", "any"],
      ["true", "yes"],
      ["false", "no"],
    ],
  },
  FILTERS.host,
  { name: "submitter", label: "Submitter", size: 7 },
  { name: "batch", label: "Batch", size: 7 },
  FILTERS.since,
  FILTERS.until,
];

/** Each format with its file's extension. */
const EXPORTS = {
  csv: "csv",
  ndjson: "ndjson",
  exegesis: "yaml",
  gbench: "json",
  bmf: "json",
  bmf1: "json",
  "github-action": "json",
};

/** @param {Job} job */
const isCount = (job) => job.job.mode === "count";

/** @param {Job} job its name, or its code if the name is only the hash of that */
function titleOf({ id, name, job }) {
  const code = job.name ? "" : (job.asm ?? job.hex)?.slice(0, 200).trim();

  return code && !job.symbol ? h("code", {}, code.replace(/\s*\n\s*/g, "; ")) : name || id;
}

/** @param {Job} job its first measurement that has a value */
const leading = (job) => job.result?.measurements.find((value) => value.per_snippet !== null);

/** @type {import("./table.js").Column<Job>[]} */
const COLUMNS = [
  { title: "Ended (UTC)", style: "muted", cell: (job) => time(job.ended_at ?? "") },
  { title: "Name", style: "name", cell: (job) => parts.jobLink(job.id, titleOf(job)) },
  {
    title: "Value",
    style: "number",
    cell(job) {
      const value = leading(job);

      return job.result && value && measuredValue(job.result, value, isCount(job));
    },
  },
  { title: "Of", cell: (job) => words(leading(job)?.key ?? job.error?.code ?? "") },
  {
    title: "Interval",
    style: "number muted",
    cell(job) {
      const value = leading(job);

      return value && (isCount(job) ? "exact" : interval(value));
    },
  },
  {
    title: "State",
    cell: ({ state, result, error }) =>
      h(
        "span",
        { title: result?.unstable ?? error?.detail ?? "" },
        result ? parts.stability(result.stable) : parts.badge(state),
      ),
  },
  {
    title: "Host",
    style: "name",
    cell: ({ result }) => h("span", { title: result?.host.cpu_model ?? "" }, result?.host.hostname),
  },
  { title: "Labels", style: "rest", cell: (job) => parts.labelLinks(job.labels) },
];

/**
 * The progress of a batch that has not ended. The view is shown anew once it has.
 * @param {string} id
 * @param {AbortSignal} signal
 */
async function progress(id, signal) {
  const path = `batches/${encodeURIComponent(id)}`;
  const [shown, trouble] = [h("p", { role: "status" }), h("div")];
  /** @param {Batch} now */
  const show = (now) =>
    isPending(now)
      ? fill(
          shown,
          `${count(now.done + now.failed + now.cancelled)} of the batch's ${count(now.total)} jobs have ended.`,
        )
      : go(location.hash);
  /** @type {Batch} */
  const batch = await call(path, { signal });

  if (!isPending(batch)) return [];
  show(batch);
  parts.attempt(trouble, () => follow(path, batch, signal, show));
  return [shown, trouble];
}

/** @param {import("./address.js").Visit} visit */
export async function showResults({ root, params, signal }) {
  const values = pick(FIELDS, params);

  root.append(h("h1", {}, "Results"), filterForm("results", FIELDS, values, "Filter"));
  const pending = values.batch ? await progress(values.batch, signal) : [];
  root.append(...pending);
  const filters = spreadLabels(values);
  /** @type {Page<Job>} */
  const page = await call(`results${query({ ...filters, cursor: params.cursor })}`, { signal });
  const pager = () => [
    params.cursor && parts.link(address("results", values), "First page"),
    page.next && parts.link(address("results", { ...values, cursor: page.next }), "Next page"),
  ];
  const exports = Object.entries(EXPORTS).map(([format, extension]) =>
    parts.exportButton(format, `results${query({ ...filters, format })}`, `results.${extension}`),
  );

  if (page.items.length)
    root.append(
      parts.toolbar(parts.muted("Export all matches:"), exports, h("span", "spacer"), pager()),
      table(page.items, COLUMNS),
      parts.toolbar(h("span", "spacer"), pager()),
    );
  else if (pending.length) return;
  else if (Object.keys(params).length)
    root.append(parts.empty("No result matches. ", parts.link(address("results"), "Show all")));
  else root.append(parts.empty("No results yet. ", parts.link(address("try"), "Try a snippet")));
}
