// What the panels are made of. A panel is a function from the place and the fabric to
// { title, body, spot }, and is called again whenever anything has changed.
import { daemon } from "../daemon.js";
import { html } from "../dom.js";
import { cableAt } from "../fabric.js";
import { address, cablePlace, here, nodePlace, sitePlace } from "../place.js";
import { cableName, cableSummary, listed, moment, nodeSummary, number } from "../words.js";

const ENTRIES_MAX = 2000;

export const link = (place, ...children) => html("a", { href: address(place) }, children);
export const note = (text, tone) => html("p", { class: tone }, text);

// The daemon puts commands in backquotes. So may a node's name, or a link that the daemon quotes in
// a refusal, and what they say must not be offered for copying.
export function withCommands(text) {
  const isForeign = command => [...daemon.quotingNames, ...Object.values(here())].some(foreign => foreign.includes(`\`${command}`));
  return text.split(/`(maism [\w .,:=/'[\]-]*)`/).map((part, i) => (i % 2 === 0 ? part : isForeign(part) ? `\`${part}\`` : html("code", {}, part)));
}

export const entry = (title, detail, tone, place) => html("li", {},
  html(place ? "a" : "div", { class: `entry ${tone}`, href: place && address(place), draggable: "false" }, title, html("small", {}, detail)));

export const nodeEntry = node => entry(node.label, nodeSummary(node), node.tone, nodePlace(node));
export const cableEntry = cable => entry(cableName(cable), cableSummary(cable), cable.tone, cablePlace(cable));

// For a problem too.
export const eventEntry = event => entry(withCommands(event.text),
  listed(event.severity, moment(Date.parse(event.time) / 1000), event.manager && `on ${event.manager}`), event.severity, sitePlace(event));

// It is there even when empty, so that what follows keeps its place from one refresh to the next.
export function section(title, items, limit, toEntry) {
  if (!items.length) return html("section", {});
  const shown = items.slice(0, here().more === title ? ENTRIES_MAX : limit), left = items.length - shown.length;
  const more = shown.length < ENTRIES_MAX ? html("a", { "href": address({ ...here(), more: title }), "data-stay": "" }, `Show ${number(left)} more`)
    : `and ${number(left)} more`;
  return html("section", {}, html("h3", {}, title), html("ul", {}, shown.map(toEntry)), left && note(more));
}

export const facts = (...rows) => html("dl", {},
  rows.filter(row => row?.[1]).map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]));

// Links that change one thing about this place: [label, change, whether it is chosen].
export const choices = options => html("div", { class: "choices" }, options.map(([label, change, isChosen]) =>
  html("a", { "href": address({ ...here(), ...change }), "aria-current": isChosen && "true", "data-stay": "" }, label)));

export const field = (label, name, attributes = {}, width = undefined) => html("label", { class: width }, label,
  html("input", { name, value: here()[name] ?? "", autocapitalize: "off", spellcheck: "false", ...attributes }));

// Sending it goes to the place that `fixed` and its fields make.
export const form = (fixed, verb, ...fields) => html("form", {}, fields,
  Object.entries(fixed).map(([name, value]) => html("input", { type: "hidden", name, value })), html("button", {}, verb));

// What `show` makes of an answer from ask(), or why there is none.
export function answered({ value, error }, show) {
  const trouble = error && note(withCommands(value ? `This may be out of date: ${error.message}` : error.message), "warning");
  return html("div", {}, html("div", {}, trouble), value ? show(value) : !error && note(daemon.failure ? "No contact with the daemon." : "Loading…"));
}

// The cable on the map at what the API calls a port.
export const cableOf = (fabric, site) => cableAt(fabric?.byGuid.get(site?.guid), site?.port);
// The name of such a port, as the map has it if it does.
export const siteName = (fabric, site) => `${fabric?.byGuid.get(site.guid)?.label ?? site.name}[${site.port}]`;
