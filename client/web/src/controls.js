// Forms whose controls all have a label.
import { address, go } from "./address.js";
import { h } from "./dom.js";

/** @import {Children} from "./dom.js" */

/**
 * @typedef {object} Field
 * @property {string} name
 * @property {string} label
 * @property {string} [hint]
 * @property {number} [size] in characters
 * @property {number} [rows] makes it a text area
 * @property {(string | [string, string])[]} [choices] values, or values with their texts
 * @property {string[]} [suggestions]
 * @property {boolean} [required]
 */

export const MODES = ["cycles", "latency", "inverse_throughput", "uops", "count", "decode"];

/** @type {Record<"labels" | "mode" | "host" | "since" | "until", Field>} */
export const FILTERS = {
  labels: { name: "labels", label: "Labels", hint: "branch=main", size: 16 },
  mode: { name: "mode", label: "Mode", choices: [["", "any"], ...MODES] },
  host: { name: "host", label: "Host", size: 8 },
  since: { name: "since", label: "Since (UTC)", hint: "YYYY-MM-DD", size: 10 },
  until: { name: "until", label: "Before (UTC)", hint: "YYYY-MM-DD", size: 10 },
};

/**
 * @param {Field} field
 * @param {string} value
 */
function control({ name, hint = "", size = 16, rows, choices, required = false }, value) {
  const text = { name, value, required, placeholder: hint, spellcheck: false };

  if (rows) return h("textarea", { ...text, rows, wrap: "off" });
  if (!choices) return h("input", { ...text, size, autocomplete: "off" });
  const options = choices.map((choice) =>
    typeof choice === "string" ? new Option(choice, choice) : new Option(choice[1], choice[0]),
  );
  // A URL may name a value that is not on offer, and the form must not claim another.
  if (value && !options.some((option) => option.value === value))
    options.push(new Option(value, value));
  const select = h("select", { name }, options);

  if (value) select.value = value;
  return select;
}

/**
 * @param {Field} field
 * @param {Texts} values
 */
export function labelled(field, values) {
  const input = control(field, values[field.name] ?? "");
  const label = h("label", {}, h("span", {}, field.label), input);

  if (field.suggestions) {
    const id = `${field.name}-suggestions`;

    input.setAttribute("list", id);
    label.append(
      h(
        "datalist",
        { id },
        field.suggestions.map((text) => new Option("", text)),
      ),
    );
  }
  return label;
}

/**
 * @param {HTMLFormElement} form
 * @returns {Texts}
 */
export function valuesOf(form) {
  const entries = [...new FormData(form)];

  return Object.fromEntries(
    entries.flatMap(([name, value]) => (typeof value === "string" ? [[name, value]] : [])),
  );
}

/**
 * The parameters that are these fields' and have a value.
 * @param {Field[]} fields
 * @param {Texts} params
 */
export const pick = (fields, params) =>
  Object.fromEntries(fields.flatMap(({ name }) => (params[name] ? [[name, params[name]]] : [])));

/**
 * @param {string} className
 * @param {(values: Texts) => void} submit
 * @param {Children[]} children
 */
export function makeForm(className, submit, ...children) {
  const form = h("form", className, ...children);

  form.onsubmit = (event) => {
    event.preventDefault();
    submit(valuesOf(form));
  };
  return form;
}

/**
 * A form whose values become the view's URL.
 * @param {string} view
 * @param {Field[]} fields
 * @param {Texts} params
 * @param {string} verb
 */
export const filterForm = (view, fields, params, verb) =>
  makeForm(
    "fields",
    (values) => go(address(view, values)),
    fields.map((field) => labelled(field, params)),
    h("button", { className: "primary", name: "show" }, verb),
  );
