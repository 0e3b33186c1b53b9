// The series of one benchmark.
import { address, query } from "./address.js";
import { call } from "./api.js";
import { filterForm, FILTERS, pick } from "./controls.js";
import { h } from "./dom.js";
import { change, count, interval, number, time, words } from "./format.js";
import { spreadLabels } from "./pairs.js";
import * as parts from "./parts.js";
import { pointName, seriesChart } from "./series_chart.js";
import { table } from "./table.js";

const OPEN_SERIES = 6;

/** @type {import("./controls.js").Field[]} */
const FIELDS = [
  { name: "name", label: "Name", size: 16, required: true },
  {
    name: "by",
    label: "By time or label",
    hint: "time",
    size: 12,
    suggestions: ["time", "commit"],
  },
  FILTERS.labels,
  { name: "key", label: "Measurement", size: 12 },
  FILTERS.mode,
  FILTERS.host,
  FILTERS.since,
  { name: "threshold", label: "Least change", hint: "0.02", size: 8 },
  { name: "limit", label: "Newest jobs", choices: ["1000", "100", "10000"] },
];

/** @param {Series} series its change points and its changes of host, newest first */
function changes({ points, change_points, host_changes }) {
  const rows = [
    ...change_points.map(({ index, verdict, before, after, ratio, code_changed }) => ({
      index,
      what: parts.badge(verdict ?? "changed"),
      from: number(before),
      to: number(after),
      note: `${change(ratio)}, with ${code_changed ? "other" : "the same"} code`,
    })),
    ...host_changes.map((row) => ({ ...row, what: words(row.field), note: "" })),
  ].sort((a, b) => b.index - a.index);

  return table(rows, [
    {
      title: "From point",
      style: "name",
      cell: ({ index }) => parts.jobLink(points[index].job, pointName(points[index])),
    },
    { title: "Change", cell: ({ what }) => what },
    { title: "Before", style: "name", cell: ({ from }) => from ?? "unknown" },
    { title: "After", style: "name", cell: ({ to }) => to ?? "unknown" },
    { title: "Note", style: "rest", cell: ({ note }) => note },
  ]);
}

/** @param {Point[]} points */
const pointTable = (points) =>
  table([...points].reverse(), [
    { title: "Point", style: "name", cell: (point) => parts.jobLink(point.job, pointName(point)) },
    { title: "Ended (UTC)", style: "muted", cell: (point) => time(point.ended_at) },
    { title: "Value", style: "number", cell: (p) => number(p.value), order: (p) => p.value },
    { title: "Interval", style: "number", cell: (point) => interval(point) },
    { title: "State", style: "rest", cell: (point) => parts.stability(point.stable) },
  ]);

/**
 * @param {Series} series
 * @param {number} place among those of its name
 * @param {AbortSignal} signal
 */
function seriesSection(series, place, signal) {
  const { count: size, ...spread } = series.summary;
  const title = [words(series.key), series.cpu_model, series.core_type].filter(Boolean).join(" · ");
  const figures = [
    `points ${count(size)}`,
    ...Object.entries(spread).map(([name, value]) => `${name} ${number(value)}`),
    `mode ${series.mode}`,
    series.clock && `clock ${series.clock}`,
    series.inputs && `inputs ${series.inputs.slice(0, 8)}`,
  ];
  const build = () => [
    h("p", "muted", figures.filter(Boolean).join(" · ")),
    seriesChart(series, signal),
    changes(series),
    parts.disclosure("Points", () => pointTable(series.points)),
  ];

  return place < OPEN_SERIES ? parts.section(title, build()) : parts.disclosure(title, build);
}

/** @param {AbortSignal} signal */
async function recentNames(signal) {
  /** @type {Page<Job>} */
  const { items } = await call("results?state=done", { signal });
  const names = [...new Set(items.map((job) => job.name ?? ""))];

  if (!names.length) return parts.empty("No results yet. Jobs with one name make a history.");
  return parts.section(
    "Measured lately",
    h(
      "ul",
      "names",
      names.map((name) => h("li", {}, parts.link(address("history", { name }), name))),
    ),
  );
}

/** @param {import("./address.js").Visit} visit */
export async function showHistory({ root, params, signal }) {
  const values = pick(FIELDS, params);

  root.append(
    h("h1", {}, values.name ? `History of ${values.name}` : "History"),
    filterForm("history", FIELDS, values, "Show"),
  );
  if (!values.name) return root.append(await recentNames(signal));
  const search = query({ ...spreadLabels(values), cursor: params.cursor });
  /** @type {Page<Series>} */
  const { items, next } = await call(`series${search}`, { signal });

  root.append(
    parts.toolbar(
      parts.link(address("results", { name: values.name, labels: values.labels }), "Its results"),
      params.cursor && parts.link(address("history", values), "Newest jobs"),
      next && parts.link(address("history", { ...values, cursor: next }), "Older jobs"),
    ),
    ...items.map((series, place) => seriesSection(series, place, signal)),
    items.length ? "" : parts.empty("No job that is done has this name and matches the filters."),
  );
}
