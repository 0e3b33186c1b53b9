// Measuring a snippet. The URL names the job, so a reload shows it and does not run it again.
import { address, go } from "./address.js";
import { call } from "./api.js";
import { labelled, makeForm, MODES, valuesOf } from "./controls.js";
import { fill, h } from "./dom.js";
import { targetField } from "./fleet.js";
import { objectOfRequest, submitJob, valuesOfRequest } from "./job_request.js";
import { liveOutcome } from "./outcome.js";
import { attempt, empty, jobLink, muted, toolbar } from "./parts.js";

/** @import {Field} from "./controls.js" */

/** For each kind of code: its name, an example, and the fields that it cannot have. */
const KINDS = {
  asm: { title: "Assembly", hint: "imul rax, rax\nadd rax, rbx", lacks: ["file"] },
  hex: { title: "Machine code", hint: "48 0f af c0", lacks: ["file", "symbol", "args"] },
  instruction: {
    title: "Instruction",
    hint: "vpermd ymm, ymm, ymm",
    lacks: ["file", "symbol", "args", "registers", "init"],
  },
  object: { title: "Object file", hint: "", lacks: ["code", "registers", "init"] },
};

/** @type {Field[]} */
const CHOICES = [
  {
    name: "kind",
    label: "Input",
    choices: Object.entries(KINDS).map(([kind, { title }]) => [kind, title]),
  },
  { name: "mode", label: "Mode", choices: [["", "default"], ...MODES] },
];

/** @type {Field[]} */
const OPTIONS = [
  { name: "registers", label: "Registers", hint: "rax=0x31 rbx=3" },
  { name: "init", label: "Init, not timed", hint: "xor ecx, ecx", rows: 2 },
  { name: "symbol", label: "Function's symbol" },
  { name: "args", label: "Function's arguments", hint: "buffer:4096:random=int32 int:1024" },
  { name: "name", label: "Name, for its history" },
  { name: "labels", label: "Labels", hint: "commit=4f2a" },
  { name: "counters", label: "Counters", hint: "instructions branch-misses" },
  { name: "more", label: "Other fields, as JSON", hint: '{"unroll": 100}' },
];

/** @param {HTMLFormElement} form shows, and sends, only the fields of its kind of code */
function fitToKind(form) {
  const { hint, lacks } = KINDS[/** @type {keyof KINDS} */ (valuesOf(form).kind)];

  for (const label of form.querySelectorAll("label")) {
    const input = /** @type {HTMLInputElement} */ (label.control);

    label.hidden = input.disabled = lacks.includes(input.name);
    if (input.name === "code") input.placeholder = hint;
  }
}

/**
 * @param {JobRequest} request
 * @param {Fleet} fleet
 * @param {(values: Texts, object: Blob | undefined) => void} run
 */
function jobForm(request, fleet, run) {
  const values = valuesOfRequest(request);
  const stored = objectOfRequest(request);
  const file = h("input", { type: "file", name: "file" });
  const code = labelled({ name: "code", label: "Code", rows: 10, required: true }, values);
  const form = makeForm(
    "editor",
    (given) => run(given, file.files?.[0] ?? stored),
    h(
      "div",
      "fields",
      CHOICES.map((field) => labelled(field, values)),
      fleet.broker && labelled(targetField(fleet), values),
    ),
    code,
    h("label", {}, h("span", {}, stored ? "Object file, if not the job's" : "Object file"), file),
    toolbar(h("button", "primary", "Run"), muted("Ctrl+Enter")),
    OPTIONS.map((field) => labelled(field, values)),
  );

  code.control?.setAttribute("autofocus", "");
  form.onchange = () => fitToKind(form);
  form.onkeydown = (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    form.requestSubmit();
  };
  fitToKind(form);
  return form;
}

/** @param {import("./address.js").Visit} visit */
export async function showTry({ root, id, params, signal }) {
  const output = h("div", "output", empty("Enter code and run it. The result appears here."));
  let replaced = new AbortController();

  /** @param {Job} job */
  const show = (job) =>
    fill(
      output,
      liveOutcome(job, AbortSignal.any([signal, replaced.signal])),
      h("p", {}, jobLink(job.id, "This job's page")),
    );

  /**
   * @param {Texts} values
   * @param {Blob | undefined} object
   */
  const run = (values, object) =>
    attempt(output, async () => {
      replaced.abort();
      const mine = (replaced = new AbortController());
      const job = await submitJob(values, object);

      if (signal.aborted || mine.signal.aborted) return;
      if ("total" in job) return go(address("results", { batch: job.id }));
      history.pushState(null, "", address(`try/${job.id}`));
      show(job);
    });

  /** @type {Job | null} */
  const job = id ? await call(`jobs/${id}`, { signal }) : null;
  // Without its name and labels, an edited copy stays out of the original's history and gates.
  const request = params.copy ? { ...job?.job, name: "", labels: {} } : (job?.job ?? {});

  /** @type {Fleet} */
  const fleet = await call("hosts", { signal });

  root.append(h("h1", {}, "Try a snippet"), h("div", "try", jobForm(request, fleet, run), output));
  if (job && !params.copy) show(job);
}
