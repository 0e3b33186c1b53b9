// Small pieces that several views show.
import { address } from "./address.js";
import { download, Refusal } from "./api.js";
import { fill, h } from "./dom.js";
import { words } from "./format.js";
import { printPairs } from "./pairs.js";

/** @import {Children} from "./dom.js" */

const TONES = {
  good: ["stable", "ok", "faster", "passed", "alive"],
  warn: ["unstable", "warn", "inconclusive", "cancelled"],
  bad: ["failed", "fail", "slower", "missing", "not_comparable", "not_passed", "down"],
};

/** @param {string} state or verdict */
export function badge(state) {
  const tone = Object.entries(TONES).find(([, states]) => states.includes(state));

  return h("span", `badge ${tone?.[0] ?? ""}`, words(state));
}

/** @param {boolean} stable */
export const stability = (stable) => badge(stable ? "stable" : "unstable");

/**
 * @param {string} href
 * @param {Children[]} children
 */
export const link = (href, ...children) => h("a", { href }, ...children);

/**
 * @param {string} id
 * @param {Children[]} children
 */
export const jobLink = (id, ...children) => link(address(`job/${id}`), ...children);

/** @param {Texts} labels each leads to the results that have it */
export const labelLinks = (labels) =>
  Object.entries(labels).map(([key, value]) => {
    const pair = printPairs({ [key]: value });
    const href = address("results", { labels: pair });

    return h("a", { href, className: "label", title: pair }, `${key}=${value}`);
  });

/** @param {Children[]} children */
export const muted = (...children) => h("span", "muted", ...children);

/** @param {Children[]} children */
export const empty = (...children) => h("p", "empty", ...children);

/** @param {Children[]} children */
export const toolbar = (...children) => h("div", "toolbar", ...children);

/**
 * @param {string} title
 * @param {Children[]} children
 */
export const section = (title, ...children) => h("section", {}, h("h2", {}, title), ...children);

/** @param {Record<string, Children>} members those without a value are left out */
export const facts = (members) =>
  h(
    "dl",
    {},
    Object.entries(members).flatMap(([name, value]) =>
      (Array.isArray(value) ? value.length : value) ? [h("dt", {}, name), h("dd", {}, value)] : [],
    ),
  );

/**
 * @param {string} title
 * @param {() => Children} build runs when it is first opened
 */
export function disclosure(title, build) {
  const details = h("details", {}, h("summary", {}, title));

  details.addEventListener("toggle", () => details.append(h("div", {}, build())), { once: true });
  return details;
}

/**
 * Nothing for a call that was given up because the user left.
 * @param {unknown} error
 */
export function problem(error) {
  if (error instanceof DOMException && error.name === "AbortError") return "";
  const needsToken = error instanceof Refusal && [401, 403].includes(error.status);

  return h(
    "p",
    { className: "notice bad", role: "alert" },
    error instanceof Error ? error.message : String(error),
    needsToken && [" ", link(address("token"), "Change the token")],
  );
}

/**
 * Runs a task, and shows its failure in place, or the text that it returns.
 * @param {Element} place
 * @param {() => Promise<unknown>} task
 */
export async function attempt(place, task) {
  try {
    fill(place);
    const note = await task();

    if (note && typeof note === "string") place.append(h("p", "notice", note));
  } catch (error) {
    place.append(problem(error));
  }
}

/**
 * A button that takes no second press while its task runs.
 * @param {string} label
 * @param {() => Promise<unknown>} task
 */
export function action(label, task) {
  const outcome = h("span", "outcome");
  const button = h("button", { type: "button" }, label);

  button.onclick = async () => {
    if (button.ariaDisabled) return;
    button.ariaDisabled = "true";
    await attempt(outcome, task);
    button.ariaDisabled = null;
  };
  return h("span", "action", button, outcome);
}

/**
 * @param {string} label
 * @param {string} path below /v1/
 * @param {string} filename
 */
export const exportButton = (label, path, filename) =>
  action(label, () => download(path, filename));
