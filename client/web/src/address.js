// The page's URLs: #/VIEW/ID?PARAMETERS. A fragment never reaches the daemon or a proxy's log.

/**
 * @typedef {object} Visit
 * @property {HTMLElement} root where the view goes
 * @property {string} id
 * @property {Texts} params
 * @property {AbortSignal} signal fires when the user leaves
 */

/** @param {Record<string, string | null | undefined>} params those without a value are left out */
export function query(params) {
  const search = new URLSearchParams();

  for (const [key, value] of Object.entries(params)) if (value) search.set(key, value);
  return search.size ? `?${search}` : "";
}

/**
 * @param {string} path
 * @param {Parameters<typeof query>[0]} params
 */
export const address = (path, params = {}) => `#/${path}${query(params)}`;

export function currentAddress() {
  const [, view = "", id = "", search = ""] =
    /^#\/([^/?]*)(?:\/([\w-]*))?[^?]*(\?.*)?$/s.exec(location.hash) ?? [];

  return { view: view || "try", id, params: Object.fromEntries(new URLSearchParams(search)) };
}

/** @param {string} target is shown anew, also if it is the current address */
export function go(target) {
  if (target !== location.hash) history.pushState(null, "", target);
  dispatchEvent(new HashChangeEvent("hashchange"));
}

/** @param {Texts} changes to what the view already shows; they make no entry in the history */
export function remember(changes) {
  const { view, id, params } = currentAddress();

  history.replaceState(null, "", address(id ? `${view}/${id}` : view, { ...params, ...changes }));
}
