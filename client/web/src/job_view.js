// One job, in any state.
import { address, go } from "./address.js";
import { call, isPending } from "./api.js";
import { fill, h } from "./dom.js";
import { shorten, time } from "./format.js";
import { liveOutcome } from "./outcome.js";
import { action, exportButton, facts, labelLinks, link, toolbar } from "./parts.js";
import { jsonDisclosure } from "./result.js";

/** @param {Job} job */
function heading(job) {
  const { id, name, batch } = job;
  const replay = async () => {
    /** @type {Job} */
    const again = await call(`jobs/${id}/replay`, { method: "POST" });

    go(address(`job/${again.id}`));
  };

  return [
    h("h1", {}, name ?? "Job"),
    toolbar(
      !isPending(job) && action("Replay", replay),
      exportButton("Export JSON", `jobs/${id}`, `${id}.json`),
      link(address(`try/${id}`, { copy: "1" }), "Edit a copy"),
      name && link(address("history", { name }), "History"),
      name && link(address("results", { name }), "Results of this name"),
    ),
    facts({
      Id: h("code", {}, id),
      Labels: labelLinks(job.labels),
      Batch: batch && link(address("results", { batch }), batch),
      Submitted: `${time(job.submitted_at)} UTC${job.submitter ? ` by ${job.submitter}` : ""}`,
      Ended: job.ended_at && `${time(job.ended_at)} UTC`,
    }),
  ];
}

/** @param {import("./address.js").Visit} visit */
export async function showJob({ root, id, signal }) {
  /** @type {Job} */
  const job = await call(`jobs/${id}`, { signal });
  const top = h("div", {}, heading(job));
  const { object } = job.job;

  fill(
    root,
    top,
    liveOutcome(job, signal, (now) => fill(top, heading(now))),
    jsonDisclosure("Request", { ...job.job, object: object && shorten(object, 60) }),
  );
}
