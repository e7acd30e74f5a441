// A job's paths: the cables that its hosts used over a time, or the way between two hosts now.
import { ask } from "../daemon.js";
import { html } from "../dom.js";
import { sitePlace } from "../place.js";
import { cableSummary, counted, listed, moment } from "../words.js";
import { answered, cableOf, entry, eventEntry, facts, field, form, note, section, siteName, withCommands } from "./parts.js";

const SUSPECTS_ASKED = 50, TRACE_FRESH = 10;

// As a datetime-local field has it.
const localTime = milliseconds => (milliseconds ? moment(milliseconds / 1000).slice(0, 16).replace(" ", "T") : "");
const microseconds = time => Date.parse(time) * 1000 || undefined;
const hopName = (fabric, { from, to }, arrow) => [from, to].filter(Boolean).map(end => siteName(fabric, end)).join(` ${arrow} `);
const onMap = (fabric, sites) => sites.map(site => cableOf(fabric, site)).filter(Boolean);

function reportBody(fabric, report) {
  const suspect = cable => entry(hopName(fabric, cable, "↔"), withCommands(cable.text), cableOf(fabric, cable.from)?.tone ?? "plain", sitePlace(cable.from));
  return [
    facts(["Hosts", `${report.hosts} (${counted(report.host_ports, "port")})`], ["From", moment(report.since)], ["Until", moment(report.until)],
      ["Paths", listed(counted(report.cables_used, "cable"), counted(report.reroute_count, "reroute"))]),
    report.notes.map(text => note(withCommands(text), "warning")),
    !report.cables.length && note("Nothing that was measured on these paths was wrong.", "good"),
    section("The likeliest cause first", report.cables, 10, suspect),
    report.suspect_cables > report.cables.length && note(`These are the worst of ${counted(report.suspect_cables, "cable")}.`),
    section("Events", [...report.events].reverse(), 10, eventEntry),
  ];
}

// It reads a lot, so it is asked for once and not kept fresh.
function report(fabric, { hosts, since, until }) {
  const answer = ask("report", { hosts, since: microseconds(since), until: microseconds(until), count: SUSPECTS_ASKED, all: true }, Infinity);
  const { used = [], cables: suspects = [] } = answer.value ?? {};
  const cables = onMap(fabric, used.map(([guid, port]) => ({ guid, port })));
  const marked = onMap(fabric, suspects.slice(0, 3).map(cable => cable.from)).flatMap(cable => [cable.a, cable.b]);
  return { body: answered(answer, value => reportBody(fabric, value)), spot: { cables, marked } };
}

function traceBody(fabric, { from, to, arrives, share_partition: shared, hops, other_hops: others = [] }) {
  const hopEntry = hop => {
    const cable = cableOf(fabric, hop.from);
    return entry(hopName(fabric, hop, "→"), cable ? cableSummary(cable) : "no cable", cable?.tone ?? "gone", sitePlace(hop.from));
  };
  const ends = hopName(fabric, { from, to }, "→");
  return [
    html("h3", { class: "names" }, ends),
    arrives ? note(`Packets arrive after ${counted(hops.length, "cable")}.`, "good") : note("Packets do not arrive.", "error"),
    !shared && note("The two share no partition, so they cannot talk.", "warning"),
    html("ul", {}, hops.map(hopEntry)), section("Other cables that adaptive packets may take", others, 10, hopEntry),
  ];
}

// Between two servers there is a path for each rail.
function trace(fabric, { from, to }) {
  const answer = ask("trace", { from, to }, TRACE_FRESH), paths = answer.value ? answer.value.paths ?? [answer.value] : [];
  const cablesOf = hops => onMap(fabric, hops.map(hop => hop.from)), way = cablesOf(paths.flatMap(path => path.hops));
  return {
    body: answered(answer, () => paths.map(path => traceBody(fabric, path))),
    spot: { cables: [...way, ...cablesOf(paths.flatMap(path => path.other_hops ?? []))], named: way.flatMap(cable => [cable.a, cable.b]) },
  };
}

export function jobPanel(place, fabric) {
  const zone = moment(Date.now() / 1000).split(" ").at(-1), result = place.hosts && report(fabric, place);
  return {
    title: "What a job's paths met",
    body: [
      form({ view: "job" }, "Report", field("Hosts", "hosts", { placeholder: "gpu[01-64]", required: "" }, "wide"),
        field(`From (${zone})`, "since", { type: "datetime-local", required: "", value: localTime(Date.parse(place.since) || Date.now() - 864e5) }, "time"),
        field("Until, or empty for now", "until", { type: "datetime-local", value: localTime(Date.parse(place.until)) }, "time")),
      result ? result.body : html("p", {}, "This lists the cables that those hosts' paths used in that time, with their errors, congestion and cuts."),
    ],
    spot: result?.spot,
  };
}

export function pathPanel(place, fabric) {
  const result = place.from && place.to && trace(fabric, place);
  return {
    title: "The path between two hosts",
    body: [form({ view: "path" }, "Trace", field("From", "from", { required: "" }), field("To", "to", { required: "" })), result?.body],
    spot: result?.spot,
  };
}
