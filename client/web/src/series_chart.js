// A series as a chart: its points with their intervals, its levels, and where something changed.
import { address, go } from "./address.js";
import { h } from "./dom.js";
import { change, interval, number, shorten, time } from "./format.js";

const LABEL_ROW = 14; // pixels
const CROWDED = 400; // points

/** @param {string} name of a colour in the style sheet */
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

/** @param {Point} point */
export const pointName = (point) => point.label ?? time(point.ended_at);

/**
 * Rectangles, which a canvas fills faster than it strokes thousands of lines.
 * @param {import("chart.js").Chart} chart
 * @param {Point[]} points
 */
function drawIntervals({ ctx, scales: { x, y }, chartArea: area }, points) {
  ctx.save();
  ctx.beginPath();
  ctx.rect(area.left, area.top, area.width, area.height);
  ctx.clip();
  ctx.fillStyle = colour("accent");
  ctx.globalAlpha = 0.45;
  points.forEach(({ low, high }, index) => {
    if (low === null || high === null) return;
    const top = y.getPixelForValue(high);

    ctx.fillRect(x.getPixelForValue(index) - 0.5, top, 1, y.getPixelForValue(low) - top);
  });
  ctx.restore();
}

/**
 * A line before each mark's point, with its text where there is room.
 * @param {import("chart.js").Chart} chart
 * @param {{index: number, text: string, tone: string}[]} marks
 * @param {number} row above the plot
 * @param {number[]} dashes
 */
function drawMarks({ ctx, scales: { x }, chartArea: area }, marks, row, dashes) {
  const top = area.top - row * LABEL_ROW;
  const tones = new Map(["good", "bad", "muted"].map((tone) => [tone, colour(tone)]));
  let [lastLine, lastText] = [-Infinity, -Infinity];

  ctx.save();
  ctx.setLineDash(dashes);
  ctx.lineWidth = 1;
  ctx.textBaseline = "top";
  ctx.font = "11px system-ui, sans-serif";
  for (const { index, text, tone } of marks) {
    const at = Math.round(x.getPixelForValue(index - 0.5)) + 0.5;

    if (at - lastLine < 3) continue;
    lastLine = at;
    ctx.strokeStyle = ctx.fillStyle = tones.get(tone) ?? "";
    ctx.beginPath();
    ctx.moveTo(at, top);
    ctx.lineTo(at, area.bottom);
    ctx.stroke();
    const { width } = ctx.measureText(text);
    const left = at + 4 + width > area.right ? at - 4 - width : at + 4;
    if (left < lastText) continue;
    ctx.fillText(text, left, top);
    lastText = left + width + 4;
  }
  ctx.restore();
}

/**
 * @param {Series} series
 * @returns {import("chart.js").Plugin}
 */
function overlay({ points, change_points, host_changes }) {
  const steps = change_points.map(({ index, ratio, before, after }) => ({
    index,
    text: ratio === null ? "" : change(ratio),
    tone: after > before ? "bad" : "good",
  }));
  /** @type {Map<number, string[]>} */
  const fields = new Map();
  for (const { index, field } of host_changes)
    fields.set(index, [...(fields.get(index) ?? []), field]);
  const hosts = [...fields].map(([index, all]) => ({ index, text: all.join(", "), tone: "muted" }));

  return {
    id: "overlay",
    beforeDatasetsDraw(chart) {
      drawMarks(chart, hosts, 2, [4, 4]);
      drawMarks(chart, steps, 1, []);
      drawIntervals(chart, points);
    },
  };
}

/**
 * @param {Series} series
 * @returns {import("chart.js").ChartDataset<"scatter">[]}
 */
function datasets({ points, change_points: steps, summary }) {
  const pointRadius = points.length > CROWDED ? 1 : 3;
  const where = (/** @type {boolean} */ stable) =>
    points.flatMap((point, x) => (point.stable === stable ? [{ x, y: point.value }] : []));
  const levels = [
    { x: -0.5, y: steps[0]?.before ?? summary.median },
    ...steps.flatMap(({ index, before, after }) => [
      { x: index - 0.5, y: before },
      { x: index - 0.5, y: after },
    ]),
    { x: points.length - 0.5, y: steps.at(-1)?.after ?? summary.median },
  ];

  return [
    {
      label: "level",
      data: levels,
      showLine: true,
      pointStyle: "line",
      pointRadius: 0,
      pointHitRadius: -1,
      borderWidth: 1,
      borderColor: colour("text"),
    },
    {
      label: "stable",
      data: where(true),
      pointRadius,
      backgroundColor: colour("accent"),
      borderWidth: 0,
    },
    {
      label: "unstable",
      data: where(false),
      pointRadius: pointRadius + 1,
      pointStyle: "crossRot",
      borderColor: colour("warn"),
    },
  ];
}

/**
 * @param {Series} series
 * @returns {import("chart.js").ChartOptions<"scatter">}
 */
function options({ points, key }) {
  const [color, grid] = [colour("muted"), { color: colour("line") }];
  // An unstable point's interval may be so wide that it would flatten the rest.
  const ends = points.flatMap(({ value, low, high, stable }) =>
    stable ? [low ?? value, high ?? value] : [value],
  );
  /** @param {number | string} index */
  const callback = (index) => (index in points ? shorten(pointName(points[+index]), 19) : "");

  return {
    animation: false,
    parsing: false,
    maintainAspectRatio: false,
    layout: { padding: { top: 2 * LABEL_ROW } },
    interaction: { mode: "nearest", intersect: true },
    elements: { point: { hitRadius: 4 } },
    onClick(_event, elements, chart) {
      const hit = elements.find(({ datasetIndex }) => datasetIndex);
      const data = hit && chart.data.datasets[hit.datasetIndex].data[hit.index];

      // The chart must be done with the event before it is destroyed.
      if (data instanceof Object) setTimeout(go, 0, address(`job/${points[data.x].job}`));
    },
    scales: {
      x: {
        min: -0.5,
        max: points.length - 0.5,
        grid: { display: false },
        ticks: { color, callback, precision: 0, maxRotation: 0, includeBounds: false },
      },
      y: {
        suggestedMin: Math.min(...ends) * 0.99,
        suggestedMax: Math.max(...ends) * 1.01,
        grid,
        ticks: { color },
        title: { display: true, text: key, color },
      },
    },
    plugins: {
      legend: { position: "bottom", labels: { color, usePointStyle: true, boxHeight: 7 } },
      tooltip: {
        displayColors: false,
        filter: ({ datasetIndex }) => datasetIndex > 0,
        callbacks: {
          label({ parsed: { x, y } }) {
            return `${shorten(pointName(points[x]), 40)}: ${number(y)} (${interval(points[x])})`;
          },
        },
      },
    },
  };
}

/**
 * @param {Series} series
 * @param {AbortSignal} signal ends the chart
 */
export function seriesChart(series, signal) {
  const ariaLabel = `Chart of ${series.key}; the tables below hold its changes and points`;
  const canvas = h("canvas", { role: "img", ariaLabel });
  /** @type {import("chart.js").Chart | undefined} */
  let chart;

  function draw() {
    chart?.destroy();
    if (signal.aborted) return;
    chart = new Chart(canvas, {
      type: "scatter",
      data: { datasets: datasets(series) },
      options: options(series),
      plugins: [overlay(series)],
    });
  }

  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw, { signal });
  signal.addEventListener("abort", draw);
  queueMicrotask(draw); // by then the canvas is in the page, and has its size
  return h("div", "chart", canvas);
}
