// Shows the view that the URL names.
import { currentAddress } from "./address.js";
import { Refusal } from "./api.js";
import { showComparison } from "./compare_view.js";
import { fill, h } from "./dom.js";
import { showHistory } from "./history_view.js";
import { showHost } from "./host_view.js";
import { showInstructions } from "./instructions_view.js";
import { showJob } from "./job_view.js";
import { problem } from "./parts.js";
import { showResults } from "./results_view.js";
import { showToken, tokenForm } from "./token_view.js";
import { showTry } from "./try_view.js";

/** @type {Map<string, (visit: import("./address.js").Visit) => Promise<void>>} */
const VIEWS = new Map([
  ["try", showTry],
  ["results", showResults],
  ["job", showJob],
  ["history", showHistory],
  ["compare", showComparison],
  ["instructions", showInstructions],
  ["host", showHost],
  ["token", showToken],
]);

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
let leaving = new AbortController();

/** @param {string} name of a control that had the focus before the view was drawn anew */
function placeFocus(name) {
  const again = main.querySelector(`[name="${CSS.escape(name)}"]`);
  const target = again ?? main.querySelector("[autofocus]") ?? main;

  if (target instanceof HTMLElement && !main.contains(document.activeElement))
    target.focus({ preventScroll: true });
}

async function route() {
  const { view, id, params } = currentAddress();
  const focused = document.activeElement?.getAttribute("name") ?? "";
  const root = h("div");

  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;

  for (const tab of document.querySelectorAll("nav a"))
    tab.ariaCurrent = tab.getAttribute("href") === `#/${view}` ? "page" : null;
  main.ariaBusy = "true";
  main.blur();
  fill(main, root);
  try {
    const show = VIEWS.get(view);

    if (!show) throw new Error(`There is no view "${view}". Choose one above.`);
    await show({ root, id, params, signal });
  } catch (error) {
    if (error instanceof Refusal && error.status === 401) fill(root, tokenForm(true));
    else root.append(problem(error));
  }
  if (signal.aborted) return;
  document.title = `${root.querySelector("h1")?.textContent ?? "Error"} · snipbench`;
  main.ariaBusy = "false";
  placeFocus(focused);
}

/** @param {KeyboardEvent} event */
function focusOnSlash(event) {
  const first = main.querySelector("textarea, input");
  const typing = event.target instanceof Element && event.target.matches("input, textarea, select");

  if (event.key !== "/" || typing || !(first instanceof HTMLElement)) return;
  event.preventDefault();
  first.focus();
}

addEventListener("hashchange", route);
addEventListener("keydown", focusOnSlash);
route();
