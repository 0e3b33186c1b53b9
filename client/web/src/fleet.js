// The machines of a fleet, and choosing among them.
import { address } from "./address.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { badge, link, muted, section } from "./parts.js";
import { table } from "./table.js";

/**
 * A job's field "on", whose values are JSON.
 * @param {Fleet} fleet
 * @returns {import("./controls.js").Field}
 */
export function targetField({ items }) {
  const measuring = items.filter(({ cpus }) => cpus.length);
  /** @type {(target: Texts, text: string) => [string, string]} */
  const choice = (target, text) => [JSON.stringify(target), text];
  const models = [...new Set(measuring.map((machine) => machine.cpu_model))];

  return {
    name: "on",
    label: "Run on",
    choices: [
      ["", "default"],
      choice({ each: "cpu" }, "each CPU model"),
      ...models.map((cpu) => choice({ cpu }, `any ${cpu}`)),
      ...measuring.map(({ hostname: host, alive }) =>
        choice({ host }, alive ? host : `${host} (down)`),
      ),
    ],
  };
}

/** @param {Fleet} fleet nothing is shown for a daemon on its own */
export const fleetSection = ({ items, broker }) =>
  broker &&
  section(
    "Fleet",
    !broker.connected && h("p", "notice bad", `No connection to ${broker.url}. `, broker.detail),
    table(items, [
      { title: "State", cell: ({ alive }) => badge(alive ? "alive" : "down") },
      {
        title: "Host",
        style: "name",
        cell: ({ hostname: host, self }) => [
          link(address("results", { host }), host),
          self && muted(" (this one)"),
        ],
      },
      { title: "CPU model", style: "name", cell: ({ cpu_model }) => cpu_model },
      { title: "Workers", style: "number", cell: ({ cpus }) => count(cpus.length) },
      { title: "Clock", cell: ({ clock }) => clock },
      { title: "Version", style: "rest", cell: ({ version }) => version },
    ]),
  );
