// Making elements. A string always becomes a text node, so users' text stays text.

/** @typedef {Node | string | null | undefined | false} Child */
/** @typedef {Child | Child[]} Children */

/** @param {Children[]} children */
const present = (children) =>
  children.flat().filter((child) => child !== null && child !== undefined && child !== false);

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]> | string} properties or just the class
 * @param {Children[]} children
 */
export function h(tag, properties = {}, ...children) {
  const element = document.createElement(tag);

  Object.assign(element, typeof properties === "string" ? { className: properties } : properties);
  element.append(...present(children));
  return element;
}

/**
 * @param {Element} element
 * @param {Children[]} children take the place of those that it has
 */
export function fill(element, ...children) {
  element.replaceChildren(...present(children));
}
