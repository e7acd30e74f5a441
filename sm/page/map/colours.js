// The ways to colour cables. A tone is a class in page.css, which has its colour.
import { cableTrouble } from "../fabric.js";
import { here } from "../place.js";

const HEAT = ["heat1", "heat2", "heat3", "heat4", "heat5"], SPEED_TONES = ["heat2", "heat4", "heat5", "heat1", "heat3"];
const HEALTH_TONES = { unknown: "plain", good: "good", congested: "warning", silent: "warning", bad: "error" };

// These show whatever the mode, and lie on top of the rest in this order.
export const TROUBLE_TONES = ["held", "gone", "error"];
export const DASHES = { gone: [7, 5], held: [2, 4] };

// By name, each { title, key: [[label, tone]], of: cable => tone }. The first is the default.
export function modesOf(fabric) {
  const speedTone = rate => SPEED_TONES[Math.min(fabric.rates.indexOf(rate), SPEED_TONES.length - 1)];
  const load = {
    title: fabric.loadKind === "planned" ? "Planned load, as a share of the busiest link" : "Load",
    key: HEAT.map((tone, i) => [`to ${20 * i + 20}%`, tone]),
    of: cable => (cable.load < 0 ? "plain" : HEAT[Math.min(4, Math.ceil(cable.load / 20 || 1) - 1)]),
  };
  const health = {
    title: "Health", key: [["unknown", "plain"], ["good", "good"], ["congested or silent", "warning"]],
    of: cable => HEALTH_TONES[cable.health],
  };
  const speed = { title: "Speed", key: fabric.rates.map(rate => [rate.name, speedTone(rate)]), of: cable => speedTone(cable.rate) };
  return { ...fabric.loadKind && { Load: load }, ...fabric.loadKind === "measured" && { Health: health }, Speed: speed };
}

export function chosenMode(fabric) {
  const names = Object.keys(modesOf(fabric));
  return names.find(name => name === here().colour) ?? names[0];
}

// Sets `tone` on every cable and node. A host has that of its cable.
export function applyTones(fabric) {
  const mode = modesOf(fabric)[chosenMode(fabric)];
  for (const cable of fabric.cables) {
    const trouble = cableTrouble(cable);
    cable.tone = trouble && trouble !== "warning" ? trouble : mode.of(cable);
  }
  for (const node of fabric.nodes) {
    if (node.level) node.tone = node.gone ? "gone" : node.hold ? "held" : "switch";
    else node.tone = (node.cables.find(cable => TROUBLE_TONES.includes(cable.tone)) ?? node.cables[0])?.tone ?? "plain";
  }
}

const palette = new Map();

export function colour(tone) {
  if (!palette.has(tone)) palette.set(tone, getComputedStyle(document.body).getPropertyValue(`--${tone === "gone" ? "error" : tone}`));
  return palette.get(tone);
}
