// What became of a job: its result or its error, or that it has yet to end.
import { call, follow, isPending } from "./api.js";
import { fill, h } from "./dom.js";
import { hex, words } from "./format.js";
import { action, attempt, badge, facts, section, toolbar } from "./parts.js";
import { disassembly, resultParts } from "./result.js";
import { table } from "./table.js";

const CONTEXT_LINES = 3;

/**
 * @param {string} source
 * @param {number} line from 1
 */
function excerpt(source, line) {
  const lines = source.split("\n").map((text, i) => ({ text, number: i + 1 }));

  return table(
    lines.slice(Math.max(0, line - 1 - CONTEXT_LINES), line + CONTEXT_LINES),
    [
      { title: "Line", style: "number", cell: ({ number }) => String(number) },
      { title: "Source", style: "code rest", cell: ({ text }) => text },
    ],
    { decorate: (element, { number }) => element.classList.toggle("culprit", number === line) },
  );
}

/**
 * A failed job has no disassembly of its own.
 * @param {JobRequest} request
 * @param {JobError} error
 * @param {AbortSignal} signal
 */
function faultingCode(request, { symbol, offset }, signal) {
  const place = h("div");

  attempt(place, async () => {
    /** @type {{code?: Code, summary: {symbol?: string}}} */
    const { code, summary } = await call("inspect", {
      method: "POST",
      body: JSON.stringify(request),
      signal,
    });

    if (code && symbol === summary.symbol) fill(place, disassembly(code, offset));
  });
  return place;
}

/**
 * @param {JobRequest} request
 * @param {JobError} error
 * @param {AbortSignal} signal
 */
function failure(request, error, signal) {
  const { line, offset } = error;
  const source = error.detail.startsWith("in init:") ? request.init : request.asm;
  const inCode = offset !== undefined && !request.instruction && !error.detail.includes("in init");

  return [
    h("p", "headline", badge("failed"), h("strong", {}, words(error.code))),
    h("p", { className: "notice bad", role: "alert" }, error.detail),
    facts({
      Line: line !== undefined && String(line),
      Symbol: error.symbol,
      Offset: offset !== undefined && hex(offset),
      Instruction: error.instruction,
      Address: error.address,
    }),
    line && source ? section("Source", excerpt(source, line)) : null,
    inCode && faultingCode(request, error, signal),
  ];
}

/**
 * @param {Job} job
 * @param {AbortSignal} signal
 */
function outcome(job, signal) {
  if (job.result) return resultParts(job.id, job.result);
  if (job.error) return failure(job.job, job.error, signal);
  return toolbar(
    h("span", { role: "status" }, badge(job.state)),
    isPending(job) && action("Cancel", () => call(`jobs/${job.id}`, { method: "DELETE" })),
  );
}

/**
 * The outcome, which follows the job until it ends.
 * @param {Job} job
 * @param {AbortSignal} signal
 * @param {(job: Job) => void} [changed]
 */
export function liveOutcome(job, signal, changed) {
  const [shown, trouble] = [h("div", {}, outcome(job, signal)), h("div")];

  attempt(trouble, () =>
    follow(`jobs/${job.id}`, job, signal, (now) => {
      fill(shown, outcome(now, signal));
      changed?.(now);
    }),
  );
  return [shown, trouble];
}
