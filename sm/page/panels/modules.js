// What the modules at a cable's ends say of themselves.
import { ask } from "../daemon.js";
import { html } from "../dom.js";
import { listed, moment } from "../words.js";
import { answered, facts, siteName } from "./parts.js";

const MODULES_FRESH = 60;

const withUnit = (value, before, after) => value !== null && `${before}${value} ${after}`;

function modulesBody(fabric, { ports }) {
  const known = ports.map(port => port.module).filter(Boolean), [module] = known;
  const endFact = ({ from, module: own, note: why }) => [siteName(fabric, from), !own ? why : listed(
    own.serial !== module.serial && own.serial, withUnit(own.temperature_c, "", "°C"),
    withUnit(own.lowest_rx_dbm, "receives ", "dBm"), withUnit(own.lowest_tx_dbm, "sends ", "dBm"))];
  return facts(
    module && ["Part", listed(module.vendor, module.part, module.medium, withUnit(module.length_m, "", "m"))], module && ["Serial", module.serial],
    ...ports.map(endFact), module && ["Read at", moment(Math.min(...known.map(each => each.time)))]);
}

export function modulesSection(fabric, { guid, port }) {
  return html("section", {}, html("h3", {}, "Modules"),
    answered(ask("inventory", { nodes: `${guid}[${port}]` }, MODULES_FRESH), value => modulesBody(fabric, value)));
}
