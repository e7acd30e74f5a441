// A plot of values over periods of time.
import { html, svg } from "../dom.js";
import { moment } from "../words.js";

const PLOT = { width: 380, height: 92, left: 2, top: 14, bottom: 76 };

// The next of 1, 2, 5, 10, ... at or above it.
function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 2, 5, 10].find(step => unit * step >= value);
}

// A period that was not measured leaves a gap, and is not drawn as 0.
function curvePath(points, seconds, xOf, yOf) {
  return points.map(([start, value], i) => {
    const follows = start - points[i - 1]?.[0] === seconds;
    return `${follows ? "L" : "M"}${xOf(start)} ${yOf(value)}H${xOf(start + seconds)}`;
  }).join("");
}

function barPath(points, seconds, xOf, yOf, share, shares) {
  return points.filter(([, value]) => value).map(([start, value]) => {
    const width = (xOf(start + seconds) - xOf(start)) / shares;
    return `M${xOf(start) + share * width} ${PLOT.bottom}V${Math.min(yOf(value), PLOT.bottom - 2)}h${Math.max(1.5, width - 0.5)}V${PLOT.bottom}z`;
  }).join("");
}

// `range` is { from, until, seconds }. Each series is { label, tone, points: [[start, value]] }.
// The scale reaches at least `least`.
export function plot({ title, range: { from, until, seconds }, series, format, least, asBars }) {
  const peak = Math.max(0, ...series.flatMap(each => each.points.map(([, value]) => value))), top = roundUp(Math.max(peak, least));
  const xOf = time => Math.round(10 * (PLOT.left + (time - from) / (until - from) * (PLOT.width - 2 * PLOT.left))) / 10;
  const yOf = value => Math.round(10 * (PLOT.bottom - value / top * (PLOT.bottom - PLOT.top))) / 10;
  const values = series.map(each => new Map(each.points)), starts = [...new Set(values.flatMap(each => [...each.keys()]))];
  const hint = start => [moment(start), ...series.map((each, i) => `${each.label}: ${format(values[i].get(start) ?? 0)}`)].join("\n");
  return html("figure", {},
    html("figcaption", { class: "key" }, html("b", {}, title), series.map(each => html("span", { class: `swatch ${each.tone}` }, each.label))),
    svg("svg", { "class": "plot", "viewBox": `0 0 ${PLOT.width} ${PLOT.height}`, "role": "img", "aria-label": `${title}: at most ${format(peak)}` },
      [0, top / 2, top].map(value => svg("path", { class: "rule", d: `M0 ${yOf(value)}H${PLOT.width}` })),
      svg("text", { x: 0, y: PLOT.top - 3 }, format(top)),
      svg("text", { "x": PLOT.width, "y": PLOT.top - 3, "text-anchor": "end" }, `peak ${format(peak)}`),
      svg("text", { x: 0, y: PLOT.height - 3 }, moment(from).replace(/:00 /, " ")),
      svg("text", { "x": PLOT.width, "y": PLOT.height - 3, "text-anchor": "end" }, moment(until).replace(/:00 /, " ")),
      series.map(({ tone, points }, i) => svg("path", asBars ? { class: `bars ${tone}`, d: barPath(points, seconds, xOf, yOf, i, series.length) }
        : { class: `curve ${tone}`, d: curvePath(points, seconds, xOf, yOf) })),
      starts.map(start => svg("rect", { class: "period", x: xOf(start), y: PLOT.top, width: xOf(start + seconds) - xOf(start), height: PLOT.bottom - PLOT.top },
        svg("title", {}, hint(start))))));
}
