// A table that draws a page of its rows at a time, so that their number does not matter.
import { currentAddress, remember } from "./address.js";
import { fill, h } from "./dom.js";
import { count } from "./format.js";

const PAGE_ROWS = 100;

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => import("./dom.js").Children} cell
 * @property {string} [style] its class
 * @property {(row: Row) => number | string | null | undefined} [order] makes it sortable
 */

/** @template Row */
export class Table {
  element = h("div", "table");
  #head = h("tr");
  #body = h("tbody");
  #range = h("span", { role: "status" });
  #previous = h("button", { type: "button", onclick: () => this.#turn(-1) }, "Previous");
  #next = h("button", { type: "button", onclick: () => this.#turn(1) }, "Next");
  #pager = h("div", "toolbar pager", this.#previous, this.#next, this.#range);
  /** @type {Row[]} */ #given = [];
  /** @type {Row[]} */ #sorted = [];
  #page = 0;
  #sort = ""; // a column's title, after "-" if descending
  #columns;
  #options;

  /**
   * @param {Column<Row>[]} columns
   * @param {Row[]} rows
   * @param {object} options
   * @param {boolean} [options.inAddress] keeps the page and the order in the URL; one table a view
   * @param {(element: HTMLElement, row: Row) => void} [options.decorate]
   */
  constructor(columns, rows, options = {}) {
    const { page = "1", sort = "" } = options.inAddress ? currentAddress().params : {};
    const table = h("table", {}, h("thead", {}, this.#head), this.#body);

    this.#columns = columns;
    this.#options = options;
    this.#sort = sort;
    fill(
      this.#head,
      columns.map((column) => this.#heading(column)),
    );
    fill(this.element, this.#pager, h("div", "scroller", table));
    this.#arrange(rows, (parseInt(page, 10) || 1) - 1);
  }

  /** @param {Row[]} rows take the place of the present ones */
  show(rows) {
    this.#arrange(rows, 0);
    this.#remember();
  }

  /** @param {Row} row is brought into view, and gets the focus */
  reveal(row) {
    const index = this.#sorted.indexOf(row);

    this.#turn(Math.floor(index / PAGE_ROWS) - this.#page);
    const element = this.#body.rows[index % PAGE_ROWS];
    element.tabIndex = -1;
    element.focus();
    element.scrollIntoView({ block: "center" });
  }

  /** @param {Column<Row>} column */
  #heading({ title, style = "", order }) {
    const onclick = () => {
      this.#sort = this.#sort === title ? `-${title}` : title;
      this.show(this.#given);
    };

    return h(
      "th",
      { className: style, scope: "col" },
      order ? h("button", { type: "button", onclick }, title) : title,
    );
  }

  /**
   * @param {Row[]} rows
   * @param {number} page
   */
  #arrange(rows, page) {
    const sign = this.#sort.startsWith("-") ? -1 : 1;
    const by = this.#columns.find(({ title }) => title === this.#sort.replace(/^-/, ""));
    const direction = sign < 0 ? "descending" : "ascending";

    this.#given = rows;
    this.#sorted = by?.order ? sorted(rows, by.order, sign) : rows;
    this.#columns.forEach((column, i) => {
      this.#head.cells[i].ariaSort = column === by ? direction : null;
    });
    this.#draw(page);
  }

  /** @param {number} pages */
  #turn(pages) {
    this.#draw(this.#page + pages);
    this.#remember();
    if (this.element.getBoundingClientRect().top < 0) this.element.scrollIntoView();
  }

  #remember() {
    if (this.#options.inAddress)
      remember({ page: this.#page ? String(this.#page + 1) : "", sort: this.#sort });
  }

  /** @param {number} page */
  #draw(page) {
    const total = this.#sorted.length;

    this.#page = Math.max(0, Math.min(page, Math.ceil(total / PAGE_ROWS) - 1));
    const start = this.#page * PAGE_ROWS;
    const end = Math.min(start + PAGE_ROWS, total);

    fill(
      this.#body,
      this.#sorted.slice(start, end).map((row) => this.#line(row)),
    );
    fill(this.#range, `${count(start + 1)} to ${count(end)} of ${count(total)}`);
    this.#previous.ariaDisabled = start ? null : "true";
    this.#next.ariaDisabled = end < total ? null : "true";
    this.#pager.hidden = total <= PAGE_ROWS;
    this.element.hidden = !total;
  }

  /** @param {Row} row */
  #line(row) {
    const cells = this.#columns.map(({ cell, style = "" }) => h("td", style, cell(row)));
    const element = h("tr", {}, cells);

    this.#options.decorate?.(element, row);
    return element;
  }
}

/**
 * Rows without a value come last in either direction.
 * @template Row
 * @param {Row[]} rows
 * @param {NonNullable<Column<Row>["order"]>} order
 * @param {number} sign
 */
function sorted(rows, order, sign) {
  return [...rows].sort((left, right) => {
    const [a, b] = [order(left), order(right)];

    if (a == null || b == null) return Number(a == null) - Number(b == null);
    return sign * (Number(a > b) - Number(a < b));
  });
}

/**
 * @template Row
 * @param {Row[]} rows
 * @param {Column<Row>[]} columns
 * @param {ConstructorParameters<typeof Table<Row>>[2]} [options]
 */
export const table = (rows, columns, options) => new Table(columns, rows, options).element;
