// Chooses how to draw a fabric, and gives each switch its x and y, from 0 to 1.
import { farEnd, groupBy, isHost, portsOf } from "../fabric.js";
import { natural } from "../words.js";
import { linksOf, neighbourSets, onCircle, walk } from "./graph.js";
import { findGroups, groupPoints } from "./groups.js";
import { latticePoints } from "./lattice.js";
import { layOutTiers } from "./tiers.js";

const LEVEL_LINKS_MAX = 0.15, CIRCLE_MAX = 24;

// A host is drawn beside the first switch that it is cabled to. Returns those that have none.
function houseHosts(fabric) {
  for (const node of fabric.switches) {
    node.cables.sort((x, y) => portsOf(x, node)[0] - portsOf(y, node)[0]);
    for (const far of node.cables.map(cable => farEnd(cable, node))) {
      if (far.level || far.home) continue;
      far.home = node;
      if (isHost(far)) node.hosts.push(far);
    }
  }
  return fabric.nodes.filter(node => !node.level && !node.home);
}

// Cables between the same two switches run side by side, so that each can be seen and clicked.
function spreadParallels(switches) {
  for (const node of switches) {
    const own = node.cables.filter(cable => cable.a === node && cable.b.level);
    for (const bundle of groupBy(own, cable => cable.b).values())
      bundle.forEach((cable, i) => { cable.lane = bundle.length > 1 ? i / (bundle.length - 1) - 0.5 : 0; });
  }
}

// For a fabric of no known shape: by name, in as many columns as make the cables shortest.
function gridPoints(near) {
  const side = Math.sqrt(near.length), links = linksOf(near);
  const pointOf = (i, columns) => [i % columns, Math.floor(i / columns)];
  const length = columns => links.reduce((sum, [a, b]) =>
    sum + Math.abs(a % columns - b % columns) + Math.abs(Math.floor(a / columns) - Math.floor(b / columns)), 0);
  const choices = Array.from({ length: Math.ceil(1.7 * side) }, (_, i) => Math.ceil(0.8 * side) + i);
  const [[best]] = choices.map(columns => [columns, length(columns)]).sort((x, y) => x[1] - y[1]);
  return near.map((_, i) => pointOf(i, best));
}

function circlePoints(near) {
  const points = [];
  walk([...near.keys()], i => near[i]).forEach((i, at) => {
    points[i] = onCircle(at, near.length, 0.65 / Math.sin(Math.PI / near.length));
  });
  return points;
}

// Points are at least 1 apart. `width` and `height` are in that unit, with room for the boxes.
function fitPlane(nodes, points) {
  const [[left, width], [top, height]] = [0, 1].map(axis => {
    const values = points.map(point => point[axis]).sort((x, y) => x - y);
    return [values[0] - 0.6, values.at(-1) - values[0] + 1.2];
  });
  nodes.forEach((node, i) => Object.assign(node, { x: (points[i][0] - left) / width, y: (points[i][1] - top) / height }));
  return { width, height };
}

function layOutPlane(switches, trunks, strays) {
  const near = neighbourSets(switches, trunks), lattice = latticePoints(near), groups = !lattice && findGroups(switches, near);
  const isCircle = !lattice && !groups && switches.length <= CIRCLE_MAX;
  const points = lattice ?? (groups ? groupPoints(switches, groups) : isCircle ? circlePoints(near) : gridPoints(near));
  const bottom = points.reduce((most, [, y]) => Math.max(most, y), 0);
  const plane = fitPlane([...switches, ...strays], [...points, ...strays.map((_, i) => [i, bottom + 1.5])]);
  const members = groups ? groups.map(group => group.map(i => switches[i])) : [];
  const groupOf = new Map(members.flatMap(group => group.map(node => [node, group])));
  const distance = ({ a, b }) => Math.hypot((a.x - b.x) * plane.width, (a.y - b.y) * plane.height);
  for (const cable of trunks) cable.isFar = groups ? groupOf.get(cable.a) !== groupOf.get(cable.b) : !isCircle && distance(cable) > 1.1;
  return { ...plane, groups: members, placed: [...switches, ...strays] };
}

// Gives { rows, heights, width } for a tree, and otherwise { width, height, groups }; and `placed`, the nodes
// that have a point of their own.
export function layOut(fabric) {
  const strays = houseHosts(fabric), { trunks } = fabric;
  const switches = [...fabric.switches].sort((x, y) => natural(x.label, y.label));
  spreadParallels(switches);
  const level = trunks.filter(cable => cable.a.level === cable.b.level && cable.a !== cable.b).length;
  if (switches.length > 3 && level > LEVEL_LINKS_MAX * trunks.length) {
    const plane = layOutPlane(switches, trunks, strays);
    // A tree with some cables between its leaves is still best drawn as one.
    if (plane.groups.length || 2 * level > trunks.length) return plane;
    for (const cable of trunks) cable.isFar = false;
  }
  return { ...layOutTiers(switches, trunks, strays), placed: [...switches, ...strays] };
}
