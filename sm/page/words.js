// Numbers, times, nodes and cables, in words.
import { isShutOut } from "./fabric.js";

const grouped = new Intl.NumberFormat("en"), rough = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
// Swedish is the locale that writes dates as ISO 8601 does.
const zoned = new Intl.DateTimeFormat("sv", {
  year: "numeric", month: "2-digit", day: "2-digit", hour: "2-digit", minute: "2-digit", second: "2-digit", timeZoneName: "short",
});

export const number = value => grouped.format(value);
export const counted = (value, one, many = `${one}s`) => `${number(value)} ${value === 1 ? one : many}`;
export const spaced = name => name.replaceAll("_", " ");
export const listed = (...parts) => parts.flat().filter(Boolean).join(" · ");
export const percent = share => `${rough.format(100 * share)}%`;
export const natural = new Intl.Collator("en", { numeric: true }).compare;

// Takes seconds since 1970, and gives the browser's time with its zone.
export const moment = seconds => (Math.abs(seconds) < 1e11 ? zoned.format(seconds * 1000).replace("−", "-") : "an unknown time");

export function bitRate(bitsPerSecond) {
  const power = Math.min(4, Math.max(0, Math.floor(Math.log10(bitsPerSecond) / 3)));
  return `${rough.format(bitsPerSecond / 1000 ** power)} ${["", "k", "M", "G", "T"][power]}b/s`;
}

export const portName = (node, port) => `${node.label}[${port}]`;
export const cableName = cable => `${portName(cable.a, cable.aPort)} ↔ ${portName(cable.b, cable.bPort)}`;

export const nodeSummary = node => listed(
  node.gone && (node.cables.some(isShutOut) ? "shut out" : node.level ? "out of reach" : "gone"),
  node.hold && spaced(node.hold.why), spaced(node.type), node.guid,
  node.addresses.filter(address => address.lid).map(address => `LID ${address.lid}`));

export const virtualName = ({ port, index, nodeGuid }) => `${nodeGuid ? "Virtual port" : "Alias GUID"} ${index} of port ${port}`;
export const virtualSummary = ({ guid, nodeGuid, lid, isServed }) => listed(guid, lid && `LID ${lid}`, nodeGuid && !isServed && "not in service");

const LINK_WORDS = { gone: "no link", not_active: "not Active", unrouted: "out of the routes" };

export const cableSummary = cable => listed(
  cable.hold && spaced(cable.hold.why), !isShutOut(cable) && LINK_WORDS[cable.link], cable.rate?.name,
  cable.load >= 0 && `${cable.load}% load`,
  cable.errors && counted(cable.errors, "recent error"), cable.findings.map(spaced));
