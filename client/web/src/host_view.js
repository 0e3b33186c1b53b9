// The queue, the machine, and the doctor's findings.
import { call } from "./api.js";
import { fill, h } from "./dom.js";
import { fleetSection } from "./fleet.js";
import { count, percent, time, words } from "./format.js";
import * as parts from "./parts.js";
import { table } from "./table.js";

const REFRESH_MS = 2000;
const JOBS_SHOWN = 10;

/** @param {Machine} machine */
const findings = ({ checks }) =>
  table(checks, [
    { title: "State", cell: ({ state }) => parts.badge(state) },
    { title: "Check", cell: ({ name }) => name },
    {
      title: "Finding, and cure",
      style: "rest",
      cell: ({ detail, cure }) => [detail, cure && h("pre", {}, cure)],
    },
  ]);

/** @param {Machine} machine */
const workerTable = ({ workers }) =>
  table(workers, [
    { title: "CPU", style: "number", cell: ({ cpu }) => String(cpu) },
    { title: "Clock", cell: ({ clock, core_type }) => [clock, core_type && `, ${core_type}`] },
    { title: "Spread", style: "number", cell: ({ noise }) => percent(noise?.spread) },
    {
      title: "Stable runs",
      style: "number",
      cell: ({ noise }) => (noise ? `${noise.stable_runs}/${noise.runs}` : "n/a"),
    },
    { title: "Dropped", style: "number", cell: ({ noise }) => percent(noise?.dropped) },
    { title: "Switches/s", style: "number", cell: (row) => count(row.noise?.switches_per_second) },
    {
      title: "Measured",
      style: "rest muted",
      cell: ({ noise }) => (noise ? `${count(noise.age_seconds)} s ago` : "not yet: it was busy"),
    },
  ]);

/** @param {Machine} machine */
function description({ host, clock, unavailable }) {
  const members = Object.entries(host).map(([key, value]) => [words(key), String(value ?? "")]);

  return parts.facts({
    ...Object.fromEntries(members),
    clock: [clock, unavailable.pmu && parts.muted(`, because ${unavailable.pmu}`)],
  });
}

/**
 * @param {Machine["queue"]} queue
 * @param {Job[]} jobs
 */
const queueParts = ({ running, queued, limit }, jobs) => [
  h(
    "p",
    "headline",
    h("span", {}, h("strong", {}, count(running)), " running"),
    h("span", {}, h("strong", {}, count(queued)), " queued"),
    parts.muted(`of at most ${count(limit)}`, jobs.length > 0 && "; the oldest:"),
  ),
  table(jobs, [
    { title: "State", cell: ({ state }) => parts.badge(state) },
    { title: "Job", style: "name", cell: ({ id, name }) => parts.jobLink(id, name ?? id) },
    { title: "Submitted (UTC)", style: "muted", cell: (job) => time(job.submitted_at) },
    { title: "Submitter", cell: (job) => job.submitter },
    { title: "Labels", style: "rest", cell: (job) => parts.labelLinks(job.labels) },
  ]),
];

/** @param {import("./address.js").Visit} visit */
export async function showHost({ root, signal }) {
  const [queue, trouble, about, doctor] = [h("div"), h("div"), h("div"), h("div")];
  let shownState = "";

  async function refresh() {
    /** @type {[Machine, Page<Job>, Fleet]} */
    const [machine, { items }, fleet] = await Promise.all([
      call("host", { signal }),
      call(`jobs?limit=${JOBS_SHOWN}`, { signal }),
      call("hosts", { signal }),
    ]);
    const state = JSON.stringify([machine.queue, items, fleet], (key, value) =>
      key === "last_seen" ? null : value,
    );

    // Drawing it anew takes the focus from its links.
    if (state !== shownState)
      fill(queue, parts.section("Queue", queueParts(machine.queue, items)), fleetSection(fleet));
    shownState = state;
    return machine;
  }

  async function keepRefreshing() {
    while (!signal.aborted) {
      await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
      if (!document.hidden) await parts.attempt(trouble, refresh);
    }
  }

  /** @param {Machine} machine */
  function describe(machine) {
    fill(doctor, findings(machine));
    fill(about, description(machine), parts.section("Workers", workerTable(machine)));
  }

  describe(await refresh());
  const check = async () => describe(await call("host/checks", { method: "POST", signal }));

  root.append(
    h("h1", {}, "Host"),
    trouble,
    queue,
    h(
      "div",
      "columns",
      parts.section("Machine", about),
      parts.section("Doctor", parts.toolbar(parts.action("Check again", check)), doctor),
    ),
  );
  keepRefreshing();
}
