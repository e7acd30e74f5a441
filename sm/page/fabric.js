// The fabric as objects, from the rows of the API's map.

function readNode([name, label, guid, type, level, gone, addresses, systemGuid]) {
  return {
    name, label: label || name, shortName: label || name, guid, systemGuid, type, level, gone: Boolean(gone),
    addresses: addresses.map(([port, lid, lmc, portGuid = guid]) => ({ port, lid, lmc, guid: portGuid })),
    cables: [], hold: null, virtual: [],
    // The layout sets these, and the map its box on the screen.
    home: null, hosts: [], x: 0, y: 0, box: { x: 0, y: 0, w: 0, h: 0 },
  };
}

export function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (groups.has(key)) groups.get(key).push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

export const farEnd = (cable, node) => (cable.a === node ? cable.b : cable.a);
export const portsOf = (cable, node) => (cable.a === node ? [cable.aPort, cable.bPort] : [cable.bPort, cable.aPort]);
export const cableAt = (node, port) =>
  node?.cables.find(cable => cable.a === node && cable.aPort === port || cable.b === node && cable.bPort === port);
export const isHost = node => !node.level && node.type !== "aggregation_node";

// A leaf comes before a spine and a switch before a host, whichever the daemon found first.
function readCable(nodes, rates, [i, iPort, j, jPort, rate, link]) {
  const order = (nodes[i].level || Infinity) - (nodes[j].level || Infinity) || i - j;
  const [a, aPort, b, bPort] = order > 0 ? [nodes[j], jPort, nodes[i], iPort] : [nodes[i], iPort, nodes[j], jPort];
  return { a, aPort, b, bPort, rate: rates[rate], link, load: -1, health: "unknown", errors: 0, findings: [], hold: null, lane: 0, isFar: false };
}

export function readFabric({ dialect, rates, ...rows }) {
  const nodes = rows.nodes.map(readNode), cables = rows.cables.map(row => readCable(nodes, rates, row));
  for (const cable of cables) {
    cable.a.cables.push(cable);
    if (cable.b !== cable.a) cable.b.cables.push(cable);
  }
  for (const namesakes of groupBy(nodes, node => node.label).values())
    if (namesakes.length > 1) for (const node of namesakes) node.label += ` (${node.guid})`;
  return {
    dialect, nodes, cables, rates: [...rates].sort((x, y) => y.mbps - x.mbps), loadKind: null, virtualRows: null,
    switches: nodes.filter(node => node.level), trunks: cables.filter(cable => cable.a.level && cable.b.level),
    byGuid: new Map(nodes.map(node => [node.guid, node])),
  };
}

// Without readings, it forgets the last ones.
export function applyReadings(fabric, readings) {
  fabric.loadKind = readings?.kind;
  fabric.cables.forEach((cable, i) => {
    cable.load = readings?.loads[i] ?? -1;
    cable.health = readings?.health_names[readings.healths[i]] ?? "unknown";
    cable.errors = 0;
    if (cable.findings.length) cable.findings = [];
  });
  for (const [i, errors, findings] of readings?.notes ?? []) Object.assign(fabric.cables[i], { errors, findings });
}

// A row without a node GUID is an alias GUID.
export function applyVirtual(fabric, rows) {
  if (rows === fabric.virtualRows) return;
  fabric.virtualRows = rows;
  for (const node of fabric.nodes) node.virtual = [];
  for (const [host, port, index, guid, nodeGuid, lid, isServed] of rows ?? [])
    fabric.byGuid.get(host)?.virtual.push({ port, index, guid, nodeGuid, lid, isServed });
}

// Takes what `status` lists as held. Port 0 stands for a whole switch.
export function applyHolds(fabric, held) {
  for (const each of [...fabric.nodes, ...fabric.cables]) each.hold = null;
  for (const hold of held) {
    const node = fabric.byGuid.get(hold.port?.guid);
    if (!node) continue;
    const covered = hold.port.port ? [cableAt(node, hold.port.port)] : [node, ...node.cables.filter(cable => farEnd(cable, node).level)];
    for (const each of covered) if (each) each.hold = hold;
  }
}

// These take a link away on purpose.
const UNLINKING_HOLDS = ["disabled", "quarantined", "too_slow"];
export const isShutOut = cable => UNLINKING_HOLDS.includes(cable.hold?.why);

// "gone", "held", "error", "warning", or null.
export function cableTrouble(cable) {
  if (cable.link === "gone" && !isShutOut(cable)) return "gone";
  if (cable.hold || cable.link === "unrouted") return "held";
  if (cable.health === "bad" || cable.link === "not_active") return "error";
  return cable.health === "silent" || cable.findings.length ? "warning" : null;
}
