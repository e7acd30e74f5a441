// The first panel: what is wrong, and then what there is.
import { daemon } from "../daemon.js";
import { html } from "../dom.js";
import { cableTrouble, groupBy, isHost } from "../fabric.js";
import { sitePlace } from "../place.js";
import { counted, listed, natural, number, spaced } from "../words.js";
import { cableEntry, entry, eventEntry, facts, link, nodeEntry, note, section, withCommands } from "./parts.js";

const SEVERITY_ORDER = ["error", "warning"], BUSIEST = 8;
const levelName = level => (level === 1 ? "Leaves" : `Level ${level}`);

// { count, tone } of the open problems. A standby has the master's too.
export function problemTally() {
  const { problems = [], master_problems: copied = [], problem_count: own = 0, master_problem_count: others = 0 } = daemon.status ?? {};
  const tone = SEVERITY_ORDER.find(severity => [...problems, ...copied].some(problem => problem.severity === severity));
  return { count: own + others, tone: tone ?? "plain" };
}

function problemSections(status) {
  const { problems, master_problems: copied = [], held = [] } = status, unlisted = problemTally().count - problems.length - copied.length;
  return [
    section("Open problems", problems, 20, eventEntry), section("On the master", copied, 20, eventEntry),
    html("div", {}, unlisted > 0 && note(`${number(unlisted)} more are open. These are the gravest.`)),
    section("Drained or held", held, 10, hold => entry(withCommands(hold.text), spaced(hold.why), "held", hold.port && sitePlace(hold.port))),
  ];
}

function troubleSections(fabric) {
  // A switch that is out of reach explains its own cables.
  const cables = fabric.cables.filter(cable => cableTrouble(cable) && ![cable.a, cable.b].some(end => end.level && end.gone));
  const byTrouble = groupBy(cables, cableTrouble), of = trouble => byTrouble.get(trouble) ?? [];
  const worstFirst = (x, y) => y.errors - x.errors;
  return [
    section("Switches out of reach", fabric.switches.filter(node => node.gone), 10, nodeEntry),
    section("Cables with no link", of("gone"), 10, cableEntry),
    section("Cables that need attention", [...of("error").sort(worstFirst), ...of("warning").sort(worstFirst)], 10, cableEntry),
  ];
}

function busiest(fabric) {
  const loads = groupBy(fabric.cables.filter(cable => cable.load > 0), cable => cable.load);
  return [...loads.keys()].sort((x, y) => y - x).flatMap(load => loads.get(load).slice(0, BUSIEST)).slice(0, BUSIEST);
}

function fabricSection(fabric, status) {
  const present = fabric.nodes.filter(node => !node.gone), levels = groupBy(present.filter(node => node.level), node => node.level);
  const size = listed(counted([...levels.values()].flat().length, "switch", "switches"), counted(present.filter(isHost).length, "adapter"),
    counted(fabric.cables.filter(cable => cable.link !== "gone").length, "cable"));
  return html("section", {}, html("h3", {}, "Fabric"), facts(["Size", size],
    ...[...levels.keys()].sort((x, y) => y - x).map(level => [levelName(level), link({ level }, counted(levels.get(level).length, "switch", "switches"))]),
    ["Routing", status?.routing?.text], ["Last sweep", status?.sweep?.text], ["Counters", status?.counters?.text],
    ["Other managers", status?.managers?.map(manager => html("div", {}, `${manager.name}: ${manager.state}`))].filter(part => part?.length)));
}

export function overviewPanel(place, fabric) {
  const { status } = daemon, { count } = problemTally();
  const verdict = count ? counted(count, "open problem") : "No open problems";
  return {
    title: !status ? "Overview" : daemon.failure ? `${verdict}, when last heard` : verdict,
    body: [status && problemSections(status),
      fabric && [troubleSections(fabric), fabricSection(fabric, status), section("Busiest cables", busiest(fabric), BUSIEST, cableEntry)]],
  };
}

export function levelPanel(place, fabric) {
  const level = Number(place.level), nodes = fabric.switches.filter(node => node.level === level).sort((x, y) => natural(x.label, y.label));
  return { title: levelName(level), body: section("Switches", nodes, 100, nodeEntry), spot: { nodes } };
}
