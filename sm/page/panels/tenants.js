// The tenants and the policy's partitions, and the members of one.
import { ask } from "../daemon.js";
import { nodePlace } from "../place.js";
import { counted, listed } from "../words.js";
import { answered, entry, facts, note, section } from "./parts.js";

const TENANTS_FRESH = 30;

function partitionEntry(partition) {
  const detail = listed(partition.pkey, counted(partition.member_count, "member"), partition.ipoib && "IPoIB", !partition.in_force && "not in force");
  return entry(partition.name, detail, partition.in_force ? "good" : "warning", { view: "tenants", tenant: partition.pkey });
}

function listBody(partitions) {
  const tenants = partitions.filter(each => each.source === "tenant");
  return [!tenants.length && note("There are no tenants."), section("Tenants", tenants, 100, partitionEntry),
    section("Partitions of the policy", partitions.filter(each => each.source !== "tenant"), 100, partitionEntry)];
}

// A member of the policy's may be a group, whose ports the API does not list.
function memberNodes(fabric, members) {
  const byPortGuid = new Map(fabric?.nodes.flatMap(node => node.addresses.map(({ guid }) => [guid, node])));
  const guidsOf = member => member.ports ?? (member.kind === "guid" ? [member.name] : []);
  return new Map(members.map(member => [member, guidsOf(member).map(guid => byPortGuid.get(guid)).filter(Boolean)]));
}

function memberEntry(member, nodes) {
  const isAbsent = member.ports?.length === 0, title = member.kind === "guid" && nodes.length ? nodes[0].label : member.name;
  const detail = listed(member.membership, member.index0 && "index 0", title !== member.name && member.name,
    member.kind === "group" && "a group of the policy", isAbsent ? "not on the fabric" : member.kind === "host" && counted(member.ports.length, "port"));
  return entry(title, detail, isAbsent ? "warning" : "plain", nodes.length > 1 ? { q: member.name } : nodes[0] && nodePlace(nodes[0]));
}

export function tenantsPanel({ tenant }, fabric) {
  // A link may say anything, and ".." would be another path of the API.
  if (!/^\w/.test(tenant ?? "")) return { title: "Tenants", body: answered(ask("partitions", {}, TENANTS_FRESH), listBody) };
  const answer = ask(`partitions/${encodeURIComponent(tenant)}`, {}, TENANTS_FRESH), nodesOf = memberNodes(fabric, answer.value?.members ?? []);
  const body = partition => [
    !partition.in_force && note("It is not in force, since the policy has a partition with its P_Key.", "warning"),
    facts(["P_Key", partition.pkey], ["From", partition.source === "tenant" ? "the API or a command" : "the policy"],
      ["IPoIB", partition.ipoib ? "yes" : "no"], ["MTU", partition.mtu], ["Rate", partition.rate]),
    section("Members", partition.members, 100, member => memberEntry(member, nodesOf.get(member))),
  ];
  return { title: answer.value?.name ?? tenant, body: answered(answer, body), spot: { marked: [...nodesOf.values()].flat() } };
}
