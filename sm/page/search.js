// Finds nodes and ports by whatever an administrator may type or paste.
import { cableAt } from "./fabric.js";
import { natural } from "./words.js";

const LIST_MAX = 100000;
const squeezed = text => text.toLowerCase().replace(/\s+/g, "");

// The GUIDs that a text may spell, with any label that a tool puts first. A GID and an IPoIB address both end in one.
function guidsIn(text) {
  const bare = text.replace(/^.*\((0x[\da-f]+)\)$/, "$1").replace(/^[a-z _]*gu?id ?(\[ ?\d+ ?\](?= ?:))?[ :=.]*|^[shr]-/, "");
  const [head, tail] = bare.replace(/ ?: ?/g, ":").split("::").map(part => part.replace(/0 ?x/g, " ").split(/[ :._-]+/).filter(Boolean));
  const groups = tail ? [...head, ...Array(Math.max(0, 8 - head.length - tail.length)).fill("0"), ...tail] : head;
  if (!groups.length || !groups.every(group => /^[\da-f]+$/.test(group))) return [];
  // Leading zeros may have been dropped from the whole, or from each byte, word or half.
  const spellings = [1, 2, 4, 16].map(width => groups.map(group => group.padStart(width, "0")).join(""));
  if (/^\d{10,20}$/.test(bare)) spellings.push(BigInt(bare).toString(16));
  return spellings.filter(digits => digits.length <= 16 || digits.length === 32 || digits.length === 40)
    .map(digits => `0x${digits.slice(-16).padStart(16, "0")}`);
}

function lidIn(text) {
  const found = /^(?:(?:[sd]|base|port_?)?lid[:=.]*)?(\d{1,8}|0x0*[\da-f]{1,6})$/.exec(squeezed(text));
  return found ? Number(found[1]) : 0;
}

// Its description, that without a switch's model, and the server that it is in.
function keysOf(node) {
  node.keys ??= [node.name, node.shortName, node.level ? "" : node.name.trim().split(" ")[0]].map(squeezed);
  return node.keys;
}

// An address on an adapter with several cables means that one.
function exactly(fabric, text) {
  const name = squeezed(text), lid = lidIn(text), guids = guidsIn(text), found = [];
  for (const node of fabric.nodes) {
    const address = node.addresses.find(each => guids.includes(each.guid) || each.lid && lid >= each.lid && lid < each.lid + 2 ** each.lmc);
    const virtual = node.virtual.filter(each => guids.includes(each.guid) || guids.includes(each.nodeGuid) || lid && each.lid === lid);
    if (guids.includes(node.guid) || guids.includes(node.systemGuid) || keysOf(node).includes(name)) found.push({ node });
    else if (address) found.push({ node, cable: node.cables.length > 1 ? cableAt(node, address.port) : undefined });
    else if (virtual.length) found.push({ node, virtual: virtual[0] });
  }
  return found;
}

function byPort(fabric, text) {
  const [, name, inBrackets, after] = /^(.+?) ?(?:\[ ?(\d+) ?\]|[:/# ] ?(?:p|port)? ?(\d+))$/.exec(text) ?? [];
  const port = Number(inBrackets ?? after);
  return name ? exactly(fabric, name).map(({ node }) => ({ node, port, cable: cableAt(node, port) })) : [];
}

// "gpu[01-02,7]" gives gpu01, gpu02 and gpu7, up to a limit. Each range gives at least its first.
function expand(pattern, names) {
  const [, before, ranges, after] = /^([^[]*)\[([\d,-]+)\](.*)$/.exec(pattern) ?? [];
  if (!ranges) names.push(pattern);
  for (const [first, last = first] of ranges?.split(",").map(range => range.split("-")) ?? [])
    for (let step = 0; step <= Math.max(0, last - first) && names.length < LIST_MAX; step++)
      expand(before + String(Number(first) + step).padStart(first.length, "0") + after, names);
}

function byList(fabric, text) {
  const names = [];
  for (const pattern of squeezed(text).split(/,(?![^[]*\])/)) if (pattern) expand(pattern, names);
  const wanted = new Set(names);
  return fabric.nodes.filter(node => keysOf(node).some(key => wanted.has(key))).map(node => ({ node }));
}

function partly(fabric, text) {
  const parts = text.split(" "), digits = text.replace(/^0x|[ :]/g, ""), isHex = /^[\da-f]{4,}$/.test(digits) && !/^\d{1,5}$/.test(text);
  const matches = node => parts.every(part => keysOf(node)[0].includes(part))
    || isHex && (node.guid.includes(digits) || [...node.addresses, ...node.virtual].some(each => each.guid.includes(digits)));
  return fabric.nodes.filter(matches).sort((x, y) => natural(x.label, y.label)).map(node => ({ node }));
}

// Gives [{ node, port?, cable?, virtual? }], the best first. Of a pasted cable, one end is enough.
export function search(fabric, typed) {
  const text = typed.slice(0, 1000).toLowerCase().replace(/\s+/g, " ").replace(/(?<=\]) ?(<?->|↔).*/, "").trim()
    .replace(/^(["'])(.+)\1$/, "$2");
  if (!text) return [];
  const exact = exactly(fabric, text), ports = byPort(fabric, text), cabled = ports.filter(found => found.cable);
  if (cabled.length) return [...cabled, ...exact];
  const seen = new Set(exact.map(found => found.node));
  const others = [...byList(fabric, text), ...partly(fabric, text)].filter(({ node }) => !seen.has(node) && seen.add(node));
  return seen.size ? [...exact, ...others] : ports;
}
