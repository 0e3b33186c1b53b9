// Calls to the daemon. The token travels only in the Authorization header.
import { h } from "./dom.js";
import { parseJson } from "./json.js";

const TOKEN_KEY = "snipbench-token";

export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} detail
   */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export const storedToken = () =>
  sessionStorage.getItem(TOKEN_KEY) ?? localStorage.getItem(TOKEN_KEY);

export function forgetToken() {
  sessionStorage.removeItem(TOKEN_KEY);
  localStorage.removeItem(TOKEN_KEY);
}

/**
 * Keeps a token if the daemon takes it.
 * @param {string} token
 * @param {boolean} lasting beyond this tab
 */
export async function adoptToken(token, lasting) {
  await send("host", {}, token);
  forgetToken();
  (lasting ? localStorage : sessionStorage).setItem(TOKEN_KEY, token);
}

/**
 * @param {string} path below /v1/
 * @param {RequestInit} options
 */
async function send(path, options, token = storedToken()) {
  const headers = new Headers(options.headers);

  if (token) headers.set("Authorization", `Bearer ${token}`);
  const reply = await fetch(`v1/${path}`, { ...options, headers, cache: "no-store" }).catch(
    (error) => {
      throw error instanceof TypeError ? new Error("The daemon does not answer.") : error;
    },
  );
  const type = reply.headers.get("Content-Type") ?? "";

  // A job that failed comes as 422, and is no refusal.
  if (reply.ok || (reply.status === 422 && type.startsWith("application/json"))) return reply;
  throw new Refusal(
    reply.status,
    type.includes("problem") ? (await reply.json()).detail : `${reply.status} ${reply.statusText}`,
  );
}

/**
 * @template Reply
 * @param {string} path below /v1/
 * @param {RequestInit} options
 * @returns {Promise<Reply>}
 */
export async function call(path, options) {
  const reply = await send(path, options);

  return /** @type {Reply} */ (parseJson(await reply.text()));
}

/**
 * A plain link could not carry the token.
 * @param {string} path below /v1/
 * @param {string} filename
 * @returns {Promise<string>} what the file leaves out, if anything
 */
export async function download(path, filename) {
  const reply = await send(path, {});
  const href = URL.createObjectURL(await reply.blob());
  const leftOut = reply.headers.get("Left-Out");

  h("a", { href, download: filename }).click();
  URL.revokeObjectURL(href);
  return leftOut ? `Left out, since this format has only numbers: ${leftOut}` : "";
}

/** @param {{state: string}} work a job or a comparison */
export const isPending = (work) => work.state === "queued" || work.state === "running";

/**
 * Shows work again whenever it has changed, until it has ended.
 * @template {{state: string, done?: number}} Work
 * @param {string} path
 * @param {Work} work as it is shown now
 * @param {AbortSignal} signal
 * @param {(work: Work) => void} show
 */
export async function follow(path, work, signal, show) {
  while (isPending(work)) {
    const before = work;

    work = await call(`${path}?wait=1`, { signal });
    if (work.state !== before.state || work.done !== before.done) show(work);
  }
}
