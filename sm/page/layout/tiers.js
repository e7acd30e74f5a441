// A tree: one row for each level, in which x runs from 0 to 1.
import { farEnd, groupBy } from "../fabric.js";
import { components } from "./graph.js";

const POD_LEVEL_MAX = 3;

// Leaves that meet at a lower level stand closer together, and otherwise in order of name.
function orderLeaves(switches, trunks) {
  const index = new Map(switches.map((node, i) => [node, i])), rising = trunks.filter(({ a, b }) => a.level !== b.level);
  let leaves = switches.filter(node => node.level === 1);
  for (let level = 2; level <= POD_LEVEL_MAX; level++) {
    const below = rising.filter(({ a, b }) => Math.max(a.level, b.level) <= level);
    const podOf = components(switches.length, below.map(({ a, b }) => [index.get(a), index.get(b)]));
    leaves = [...groupBy(leaves, node => podOf[index.get(node)]).values()].flat();
  }
  return leaves;
}

// `strays` are the hosts that are cabled to no switch. They get a row of their own.
export function layOutTiers(switches, trunks, strays) {
  const rows = [strays, orderLeaves(switches, trunks)];
  for (const node of switches) if (node.level > 1) (rows[node.level] ??= []).push(node);
  rows.forEach((row, level) => {
    for (const node of row) {
      const below = node.cables.map(cable => farEnd(cable, node)).filter(far => far.level && far.level < level);
      node.x = Math.round(1e6 * below.reduce((sum, far) => sum + far.x / below.length, 0));
    }
    row.sort((x, y) => x.x - y.x).forEach((node, i) => Object.assign(node, { x: (i + 0.5) / row.length, y: 0.5 }));
  });
  // A level of a few switches, such as those for management, needs less room below it.
  let sum = 0;
  const heights = rows.map((row, level) => (sum += level > 1 ? 1 + Math.log(row.length) : 0)).map(height => height / (sum || 1));
  return { rows, heights, width: Math.max(1, ...rows.map(row => row.length)) };
}
