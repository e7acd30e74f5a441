// The panels of a node, of a cable, and of a search.
import { daemon } from "../daemon.js";
import { html } from "../dom.js";
import { cableAt, farEnd, isShutOut, portsOf } from "../fabric.js";
import { nodePlace } from "../place.js";
import { search } from "../search.js";
import { cableName, cableSummary, listed, number, portName, spaced, virtualName, virtualSummary } from "../words.js";
import { concerns, eventsSection } from "./events.js";
import { historySection } from "./history.js";
import { modulesSection } from "./modules.js";
import { entry, eventEntry, facts, link, nodeEntry, note, section, withCommands } from "./parts.js";

const neighboursOf = node => node.cables.map(cable => farEnd(cable, node));

function problemsSection(isWanted) {
  const { problems = [], master_problems: copied = [] } = daemon.status ?? {};
  return section("Open problems", [...problems, ...copied].filter(isWanted), 5, eventEntry);
}

function addressFacts(node, { port, lid, lmc, guid }) {
  const lids = lid && listed(lmc ? `${lid} to ${lid + 2 ** lmc - 1}` : lid, `0x${lid.toString(16)}`), of = node.addresses.length > 1 ? ` of port ${port}` : "";
  return [[`LID${of}`, lids], [`Port GUID${of}`, guid !== node.guid && guid]];
}

// The cable's own panel leads on to the far end.
function portEntry(cable, node) {
  const [near, far] = portsOf(cable, node);
  return entry(`${near} → ${portName(farEnd(cable, node), far)}`, cableSummary(cable), cable.tone, { node: node.guid, port: near });
}

function nodePanel(place, node) {
  const sought = node.virtual.find(each => each.guid === place.virtual);
  // A node that is shut out is not believed, so what is said of it names the ports that face it.
  const shut = node.gone ? node.cables.filter(isShutOut) : [], neighbours = neighboursOf(node);
  const isAbout = event => concerns(event, node.guid) || shut.some(cable => concerns(event, farEnd(cable, node).guid, portsOf(cable, node)[1]));
  const holds = [node.hold, ...shut.map(cable => cable.hold)].filter(Boolean);
  const cables = [...node.cables].sort((x, y) => portsOf(x, node)[0] - portsOf(y, node)[0]);
  return {
    title: node.label,
    body: [
      html("div", {}, node.gone && !shut.length && note(node.level ? "It is out of reach." : "It has gone.", "gone"),
        holds.map(hold => note(withCommands(hold.text), "held")),
        sought && note(`${virtualName(sought)}: ${virtualSummary(sought)}`, "good")),
      facts(["Description", node.name !== node.label && node.name], ["Type", spaced(node.type)], ["GUID", node.guid], ["System GUID", node.systemGuid],
        ...node.addresses.flatMap(each => addressFacts(node, each))),
      problemsSection(isAbout), section("Ports", cables, 254, cable => portEntry(cable, node)),
      section("Virtual ports", node.virtual, 16, each => entry(virtualName(each), virtualSummary(each), "plain")), daemon.isLive && eventsSection(isAbout),
    ],
    spot: { marked: [node], cables, named: neighbours.filter(far => far.level), around: node.home && neighboursOf(node.home) },
  };
}

function cableFacts(cable, ends) {
  return [
    html("div", {}, cable.link === "gone" && !isShutOut(cable) && note("It has no link.", "gone"), cable.hold && note(withCommands(cable.hold.text), "held")),
    facts(["State", cableSummary(cable)], ["Health", cable.health !== "unknown" && cable.health]),
    html("ul", {}, ends.map(({ node, label }) => entry(label, listed(spaced(node.type), node.guid), node.tone, nodePlace(node)))),
  ];
}

function emptyPortFacts(node, port) {
  const hold = daemon.status?.held?.find(each => each.port && concerns(each.port, node.guid, port));
  return html("div", {}, note(["This port of ", link(nodePlace(node), node.label), " has no link."]), hold && note(withCommands(hold.text), "held"));
}

// A port that has no cable may still have a history.
function portPanel(place, fabric, node, port) {
  const cable = cableAt(node, port), isNear = cable?.a === node && cable.aPort === port;
  const far = cable && (isNear ? [cable.b, cable.bPort] : [cable.a, cable.aPort]);
  const ends = [[node, port], far].filter(Boolean).map(([end, at]) => ({ node: end, guid: end.guid, port: at, label: portName(end, at) }));
  const isAbout = event => ends.some(end => concerns(event, end.guid, end.port)), marked = ends.map(end => end.node);
  const hasModules = cable && cable.link !== "gone" && marked.every(end => end.type !== "aggregation_node");
  return {
    title: ends.map(end => end.label).join(" ↔ "),
    body: [cable ? cableFacts(cable, ends) : emptyPortFacts(node, port),
      problemsSection(isAbout),
      daemon.isLive && [historySection(place, ends), hasModules ? modulesSection(fabric, ends[0]) : html("section", {}), eventsSection(isAbout)]],
    spot: { marked, cables: cable ? [cable] : [], around: neighboursOf(marked.map(end => end.home ?? end).sort((x, y) => x.level - y.level)[0]) },
  };
}

export function detailsPanel(place, fabric) {
  const node = fabric.byGuid.get(place.node);
  if (node) return Number(place.port) ? portPanel(place, fabric, node, Number(place.port)) : nodePanel(place, node);
  return { title: place.node, body: [note("No node of this fabric has that GUID now."), daemon.isLive && eventsSection(event => concerns(event, place.node))] };
}

export function foundPlace({ node, port, cable, virtual }) {
  return { node: node.guid, port: port ?? (cable && portsOf(cable, node)[0]), virtual: virtual?.guid };
}

function foundEntry(found) {
  const { node, port, cable, virtual } = found;
  if (virtual) return entry(node.label, `${virtualName(virtual)}: ${virtualSummary(virtual)}`, node.tone, foundPlace(found));
  if (cable) return entry(cableName(cable), cableSummary(cable), cable.tone, foundPlace(found));
  return port ? entry(portName(node, port), "no cable", "plain", foundPlace(found)) : nodeEntry(node);
}

export function searchPanel(place, fabric) {
  const found = search(fabric, place.q);
  if (found.length === 1) return detailsPanel({ ...place, ...foundPlace(found[0]) }, fabric);
  if (!found.length && daemon.about.has_virtual && !fabric.virtualRows) return { title: "Searching the virtual ports…" };
  const hint = note("Try a name or a part of one, a host list such as gpu[01-64], a port such as leaf1[7], a LID, a GUID or a GID.");
  return {
    title: found.length ? `${number(found.length)} found` : "Nothing found",
    body: found.length ? section("The best first", found, 100, foundEntry) : hint,
    spot: { marked: found.map(each => each.node), cables: found.map(each => each.cable).filter(Boolean) },
  };
}
