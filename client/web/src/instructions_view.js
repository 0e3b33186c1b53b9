// The instruction table. It is fetched once, and searched and sorted here.
import { query, remember } from "./address.js";
import { call, download } from "./api.js";
import { labelled, makeForm, pick, valuesOf } from "./controls.js";
import { fill, h } from "./dom.js";
import { bounded, count, interval } from "./format.js";
import { action, empty, jobLink, muted } from "./parts.js";
import { Table, table } from "./table.js";

const PREVIEW_ROWS = "50";

/**
 * @param {string} title
 * @param {"latency" | "inverse_throughput" | "uops"} key
 * @returns {import("./table.js").Column<TableRow>}
 */
const valueColumn = (title, key) => ({
  title,
  style: "number",
  order: (row) => row[key]?.value,
  cell({ [key]: value, unavailable }) {
    if (!value)
      return h("span", { className: "muted", title: unavailable[key] ?? "not measured" }, "n/a");
    const shown = jobLink(value.job, bounded(value.value, value.bound), !value.stable && "?");

    shown.title = [interval(value), value.why].filter(Boolean).join("; ");
    return shown;
  },
});

/** @type {import("./table.js").Column<TableRow>[]} */
const COLUMNS = [
  { title: "Form", style: "code", cell: (row) => row.form, order: (row) => row.form },
  valueColumn("Latency", "latency"),
  valueColumn("Inverse throughput", "inverse_throughput"),
  valueColumn("Uops", "uops"),
  { title: "ISA set", cell: (row) => row.isa_set, order: (row) => row.isa_set },
  { title: "Class", cell: (row) => row.class },
  {
    title: "Host",
    style: "name",
    cell: (row) => h("span", { title: row.cpu_model ?? "" }, row.host),
  },
  { title: "Note", style: "rest muted", cell: (row) => row.error?.detail },
];

/**
 * @param {TableRow[]} rows
 * @returns {import("./controls.js").Field[]}
 */
function fieldsOf(rows) {
  /**
   * @param {"extension" | "class" | "host"} name
   * @param {string} label
   * @returns {import("./controls.js").Field}
   */
  const choice = (name, label) => ({
    name,
    label,
    choices: [["", "any"], ...[...new Set(rows.flatMap((row) => row[name] ?? []))].sort()],
  });

  return [
    { name: "q", label: "Search", hint: "vperm ymm", size: 32 },
    choice("extension", "Extension"),
    choice("class", "Class"),
    choice("host", "Host"),
  ];
}

/**
 * As the API filters them.
 * @param {TableRow[]} rows
 * @param {Texts} filters
 */
function matching(rows, { q = "", ...exact }) {
  const wanted = q.toLowerCase().split(/[\s,]+/);
  const keys = /** @type {(keyof TableRow)[]} */ (Object.keys(exact).filter((key) => exact[key]));

  return rows.filter(
    (row) =>
      keys.every((key) => row[key] === exact[key]) &&
      wanted.every((word) => row.form.toLowerCase().includes(word)),
  );
}

/**
 * @param {TableRow[]} items
 * @param {Texts} params
 */
function searchable(items, params) {
  const fields = fieldsOf(items);
  const first = matching(items, pick(fields, params));
  const list = new Table(COLUMNS, first, { inAddress: true });
  const tally = h("p", { role: "status" });
  const report = (/** @type {number} */ found) =>
    fill(
      tally,
      found ? `${count(found)} of ${count(items.length)} rows. ` : "No form matches. ",
      found > 0 && muted("Times are in cycles; ≤ marks an upper bound, and ? an unstable value."),
    );
  const search = () => {
    const rows = matching(items, valuesOf(form));

    remember(valuesOf(form));
    list.show(rows);
    report(rows.length);
  };
  const save = () =>
    download(`instructions${query({ ...valuesOf(form), format: "csv" })}`, "instructions.csv");
  /** @type {HTMLFormElement} */
  const form = makeForm(
    "fields",
    search,
    fields.map((field) => labelled(field, params)),
    action("Export CSV", save),
  );

  for (const input of form.querySelectorAll("input")) input.oninput = search;
  for (const select of form.querySelectorAll("select")) select.onchange = search;
  form.elements[0].setAttribute("autofocus", "");
  report(first.length);
  return [form, tally, list.element];
}

/**
 * A whole table takes the daemon a while, so the way back from a job reuses the last one unless a
 * job has ended since.
 * @type {{newest?: string, items: TableRow[]}}
 */
let kept = { items: [] };

/** @param {import("./address.js").Visit} visit */
export async function showInstructions({ root, params, signal }) {
  const shown = h("div");

  root.append(h("h1", {}, "Instructions"), shown);
  /** @type {Page<Job>} */
  const latest = await call("results?limit=1", { signal });
  const newest = latest.items[0]?.id;

  if (newest !== kept.newest) {
    /** @type {Page<TableRow>} */
    const start = await call(
      `instructions${query({ ...pick(fieldsOf([]), params), limit: PREVIEW_ROWS })}`,
      { signal },
    );

    if (!params.sort && !params.page)
      fill(shown, muted("The first rows; loading all…"), table(start.items, COLUMNS));
    /** @type {Page<TableRow>} */
    const { items } = await call("instructions", { signal });

    kept = { newest, items };
  }
  fill(
    shown,
    kept.items.length
      ? searchable(kept.items, params)
      : empty(
          "No instruction has been measured. Fill the table with ",
          h("code", {}, "snipbench sweep"),
        ),
  );
}
