// A cable's history: traffic, congestion and errors, for each of its ends.
import { ask, daemon } from "../daemon.js";
import { html } from "../dom.js";
import { bitRate, number, percent, spaced } from "../words.js";
import { answered, choices, facts, note } from "./parts.js";
import { plot } from "./plot.js";

// [by, its seconds, how many]
const RANGES = {
  "Hour": ["minute", 60, 60], "6 hours": ["minute", 60, 360], "2 days": ["hour", 3600, 48], "Week": ["hour", 3600, 168], "3 months": ["day", 86400, 92],
};
const END_TONES = ["heat2", "heat5"];
// Each question makes the daemon write out its latest counters first.
const HISTORY_FRESH = 300;

const errorsIn = period => Object.values(period.errors).reduce((sum, count) => sum + count, 0);

function errorTotals({ label, periods }) {
  const totals = new Map();
  for (const [name, count] of periods.flatMap(period => Object.entries(period.errors))) totals.set(name, (totals.get(name) ?? 0) + count);
  return [label, [...totals].map(([name, count]) => `${number(count)} ${spaced(name)}`).join(", ")];
}

function plots(ends, range) {
  if (!ends.some(end => end.periods.length)) return note("Nothing was measured in this time.");
  const series = valueOf => ends.map(({ label, periods }, i) => ({ label, tone: END_TONES[i], points: periods.map(each => [each.start, valueOf(each)]) }));
  const hasErrors = ends.some(end => end.periods.some(errorsIn));
  return [
    plot({ title: "Sent", range, series: series(period => 8 * period.xmit_bytes / period.seconds), format: bitRate, least: 1000 }),
    plot({ title: "Waiting to send", range, series: series(period => period.congestion ?? 0), format: percent, least: 0.01 }),
    hasErrors ? [plot({ title: "Errors", range, series: series(errorsIn), format: number, least: 2, asBars: true }), facts(...ends.map(errorTotals))]
      : note("No errors in this time.", "good"),
  ];
}

// Each end is { label, guid, port }.
export function historySection(place, ends) {
  const chosen = Object.hasOwn(RANGES, place.range) ? place.range : "Hour", [by, seconds, count] = RANGES[chosen];
  const answers = ends.map(end => ask("history", { port: `${end.guid}[${end.port}]`, by, count }, HISTORY_FRESH));
  const latest = Math.max(answers[0].time ?? daemon.about.time, ...answers.flatMap(answer => answer.value?.periods.at(-1)?.start ?? []));
  const until = (Math.floor(latest / seconds) + 1) * seconds, range = { from: until - count * seconds, until, seconds };
  const isShown = period => period.seconds && period.start >= range.from;
  const measured = ends.map((end, i) => ({ ...end, periods: answers[i].value?.periods.filter(isShown) ?? [] }));
  // An end that has gone may have no history, and the other still has.
  const outcome = answers.find(answer => !answer.value && !answer.error) ?? answers.find(answer => answer.value) ?? answers[0];
  return html("section", {}, html("h3", {}, "History"),
    choices(Object.keys(RANGES).map(name => [name, { range: name }, name === chosen])), answered(outcome, () => plots(measured, range)));
}
