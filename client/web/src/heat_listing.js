// The counts of mode count: where the instructions ran, and every instruction with its heat.
import { h } from "./dom.js";
import { count, hex, percent } from "./format.js";
import { exportButton, section, toolbar } from "./parts.js";
import { Table, table } from "./table.js";

const HOTTEST = 8;

/** @param {CountedInstruction} instruction the average of one execution: 12.5/16 */
const lanes = ({ count: runs, active_lanes: active, available_lanes: available }) =>
  runs && available && active !== null ? `${count(active / runs)}/${count(available / runs)}` : "";

/** @param {Counts["blocks"][0]} block */
const weight = (block) => block.count * block.instructions;

/** @param {string} id of the job */
const profileButton = (id) =>
  exportButton("Export for KCachegrind", `jobs/${id}?format=callgrind`, `callgrind.out.${id}`);

/** @param {Counts} counts */
function listingOf({ instructions, total }) {
  const most = instructions.reduce((highest, row) => Math.max(highest, row.count), 1);
  /** @type {CountedInstruction | undefined} */
  let above;

  return new Table(
    [
      { title: "Count", style: "number heat", cell: (row) => count(row.count) },
      {
        title: "Share",
        style: "number",
        cell: (row) => row.count > 0 && percent(row.count / total),
      },
      { title: "Lanes", style: "number", cell: lanes },
      { title: "Place", style: "code muted", cell: (row) => `${row.symbol}+${hex(row.offset)}` },
      { title: "Instruction", style: "code rest", cell: (row) => row.text },
    ],
    instructions,
    {
      inAddress: true,
      decorate(element, row) {
        element.className = row.count ? "counted" : "counted muted";
        element.classList.toggle("starts-block", row.block !== above?.block);
        element.style.setProperty("--heat", String(row.count / most));
        above = row;
      },
    },
  );
}

/**
 * @param {string} id of the job
 * @param {Counts} counts
 */
export function heatListing(id, counts) {
  const listing = listingOf(counts);
  const share = (/** @type {number} */ part) => percent(part / counts.total);

  /**
   * @param {string} text
   * @param {(row: CountedInstruction) => boolean} isTarget
   */
  function jump(text, isTarget) {
    const onclick = () =>
      listing.reveal(counts.instructions[counts.instructions.findIndex(isTarget)]);

    return h("button", { type: "button", className: "link", onclick }, text);
  }

  const functions = table(
    [...counts.functions].sort((a, b) => b.total - a.total),
    [
      {
        title: "Function",
        style: "name",
        cell: ({ symbol, demangled }) => jump(demangled ?? symbol, (row) => row.symbol === symbol),
      },
      { title: "Instructions", style: "number", cell: ({ total }) => count(total) },
      { title: "Share", style: "number", cell: ({ total }) => share(total) },
      {
        title: "Lanes active",
        style: "number",
        cell: (row) => row.available_lanes > 0 && percent(row.active_lanes / row.available_lanes),
      },
    ],
  );
  const hottest = counts.blocks.filter(weight).sort((a, b) => weight(b) - weight(a));
  const blocks = table(hottest.slice(0, HOTTEST), [
    {
      title: "Block",
      style: "name",
      cell: ({ symbol, offset, block }) =>
        jump(`${symbol}+${hex(offset)}`, (row) => row.block === block && row.symbol === symbol),
    },
    { title: "Runs", style: "number", cell: (block) => count(block.count) },
    { title: "Length", style: "number", cell: (block) => count(block.instructions) },
    { title: "Share", style: "number", cell: (block) => share(weight(block)) },
  ]);

  return h(
    "div",
    {},
    h("div", "columns", section("Functions", functions), section("Hottest blocks", blocks)),
    section("Listing", toolbar(profileButton(id)), listing.element),
  );
}
