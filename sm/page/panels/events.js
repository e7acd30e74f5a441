// The latest events, the newest first.
import { ask } from "../daemon.js";
import { html } from "../dom.js";
import { spaced } from "../words.js";
import { answered, choices, eventEntry, field, form, note, section } from "./parts.js";

const EVENTS_ASKED = 1000, EVENTS_FRESH = 4;
const GRAVITIES = { "All": "", "Warnings and errors": "warning", "Errors": "error" };

const latestEvents = freshSeconds => ask("events", { limit: EVENTS_ASKED }, freshSeconds);

// A problem or an event names one end of a cable, and perhaps the other. Without a port, it is any of the node's.
export const concerns = (event, guid, port) => event.guid === guid && (!port || event.port === port)
  || event.peer_guid === guid && (!port || event.peer_port === port);

export function eventsSection(isWanted) {
  const events = latestEvents(3 * EVENTS_FRESH).value?.events ?? [];
  return section("Latest events", events.filter(isWanted).reverse(), 5, eventEntry);
}

export function eventsPanel({ filter = "", gravity = "" }) {
  const parts = filter.toLowerCase().split(/\s+/);
  const isWanted = event => (!gravity || event.severity === gravity || event.severity === "error")
    && parts.every(part => `${event.text} ${event.kind} ${spaced(event.kind)} ${event.guid}`.toLowerCase().includes(part));
  const list = ({ events }) => {
    const wanted = events.filter(isWanted).reverse();
    return [section("The newest first", wanted, 100, eventEntry),
      html("div", {}, !wanted.length && note("No event matches."),
        events.length >= EVENTS_ASKED && note(["Only the latest thousand are searched here. For older ones, run ", html("code", {}, "maism events"), "."]))];
  };
  return {
    title: "Events",
    body: [form({ view: "events", gravity }, "Filter", field("With the words", "filter", { type: "search" })),
      choices(Object.entries(GRAVITIES).map(([label, value]) => [label, { gravity: value }, value === gravity])),
      answered(latestEvents(EVENTS_FRESH), list)],
  };
}
