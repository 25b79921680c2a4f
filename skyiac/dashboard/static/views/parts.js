// The components that the pages share.

import { h } from "../dom.js";
import { NONE, between, count, moment, sentence } from "../format.js";

const TONES = {
  good: ["UP", "SUCCEEDED", "IN_USE", "READY"],
  busy: ["RUNNING", "STARTING", "SETTING_UP", "INIT", "PROVISIONING", "CONTROLLER_INIT", "REPLICA_INIT"],
  warning: ["RECOVERING", "CANCELLING", "UNKNOWN", "NOT_READY", "PREEMPTED", "SHUTTING_DOWN"],
  bad: ["FAILED", "FAILED_SETUP", "FAILED_INITIAL_DELAY", "FAILED_PROBING", "FAILED_PROVISION", "CONTROLLER_FAILED"],
};

export const clusterLink = (cluster) => `#/clusters/${cluster}`;
export const jobLink = (cluster, job) => `${clusterLink(cluster)}/jobs/${job}`;

/** Returns this page's address with a changed query. A null removes a parameter. */
export function here(changes) {
  const [path, search] = location.hash.split("?");
  const entries = Object.entries({ ...Object.fromEntries(new URLSearchParams(search)), ...changes });
  const query = String(new URLSearchParams(entries.filter(([, value]) => value !== null && value !== "")));
  return (path || "#/") + (query && `?${query}`);
}

export const pageNumber = (query, name) => (/^[1-9]\d{0,8}$/.test(query.get(name)) ? Number(query.get(name)) : 1);

const label = (status) => status[0] + status.slice(1).toLowerCase().replaceAll("_", " ");

export function badge(status) {
  const tone = Object.keys(TONES).find((each) => TONES[each].includes(status)) ?? "plain";
  return h(`span.badge.${tone}`, label(status));
}

/** A front and a replica show how they serve, since a cluster that is up may hold a server that is not. */
export const clusterBadge = (cluster) => badge(cluster.serving ?? cluster.status);

/** Returns a cluster's part in a service or a job group, if it has one. */
export function role({ kind, parent, version }) {
  if (kind === "service") return `service, version ${version}`;
  return parent && (version ? `replica of ${parent}, version ${version}` : `part of ${parent}`);
}

/** Renders one of skyiac's messages, whose backticks mark code. */
export const prose = (text) => text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));

export const stacked = (first, second) => [h("div", first), second ? h("div.second", second) : null];
export const ago = (time) => (time ? h("span", { title: moment(time) }, `${between(time)} ago`) : NONE);
export const facts = (pairs) =>
  h(
    "dl.facts.card",
    Object.entries(pairs).map(([name, value]) => h("div", h("dt", name), h("dd", value ?? NONE))),
  );

/** Returns a job as it should be shown. If its source is stale it may have ended, so it is not shown as active. */
export function jobAsKnown(job, { error, at }) {
  if (!error || job.ended_at) return job;
  return { ...job, status: "UNKNOWN", details: `last seen ${label(job.status).toLowerCase()}, ${moment(at)}` };
}

/** The same for a cluster, whose jobs are then not counted. */
export function clusterAsKnown(cluster, { error, at }) {
  if (!error) return cluster;
  const details = `last seen ${label(cluster.status).toLowerCase()}, ${moment(at)}`;
  return { ...cluster, status: "UNKNOWN", serving: null, details, jobs: null };
}

export const card = (title, tools, ...body) =>
  h("section.card", { "aria-label": title, "data-key": title }, h("header", h("h2", title), tools), body);

export const empty = (title, ...text) => h("div.empty", h("strong", title), h("p", text));

export const problem = ({ message, hint }) =>
  h("div.problem", { role: "alert" }, h("strong", prose(sentence(message))), hint && [" ", prose(sentence(hint))]);

/** Renders a source's last known data, below its error if it has one. */
export function loaded({ data, error }, show) {
  if (data) return [error && error.code !== "offline" && problem(error), show(data)];
  return error ? problem(error) : h("div.loading", { role: "status" }, "Loading…");
}

/** As `loaded`, for a page's main source. Only this reports that the server is unreachable. */
export const loadedPage = (result, show) => [
  result.data && result.error?.code === "offline" && problem(result.error),
  loaded(result, show),
];

/** Renders a table. `columns` maps each heading, which may end in classes (`Cost.number`), to a function of a row. */
export function table(columns, rows, keyOf) {
  const cells = Object.entries(columns).map(([heading, show]) => [/^[^.]*/.exec(heading)[0], heading, show]);
  const tag = (name, text, heading) => name + heading.slice(text.length);
  const head = cells.map(([text, heading]) => h(tag("th", text, heading), { scope: "col" }, text));
  const cell = (text, heading, content) =>
    h(tag("td", text, heading) + ((content ?? "") === "" ? ".blank" : ""), { "data-label": text }, [content ?? NONE]);
  const line = (row) => cells.map(([text, heading, show]) => cell(text, heading, show(row)));
  const body = rows.map((row) => h("tr", { "data-key": keyOf(row) }, line(row)));
  return h("div.scroll", h("table", h("thead", h("tr", head)), h("tbody", body)));
}

/** Renders links, of which one is current. `choices` maps each value of the query's `name` to its label. */
export function tabs(label, name, choices, current, alsoChanges = {}) {
  const link = ([value, text]) =>
    h("a", { href: here({ [name]: value, ...alsoChanges }), "aria-current": value === current && "true" }, text);
  return h("nav.tabs", { "aria-label": label }, Object.entries(choices).map(link));
}

export function pager(name, page, size, total) {
  const last = Math.max(1, Math.ceil(total / size));
  if (last === 1 && page === 1) return null;
  // Never `disabled`, which would drop the keyboard's focus on reaching the end.
  const step = (text, to) => {
    const isPossible = to >= 1 && to <= last && to !== page;
    const onclick = () => isPossible && (location.hash = here({ [name]: to }));
    return h("button", { type: "button", "aria-disabled": !isPossible && "true", onclick }, text);
  };
  const range = page > last ? "None" : `${count((page - 1) * size + 1)}–${count(Math.min(page * size, total))}`;
  const steps = [
    step("First", 1),
    step("Previous", Math.min(page - 1, last)),
    step("Next", page + 1),
    step("Last", last),
  ];
  return h("nav.pager", { "aria-label": "Pages" }, h("span", `${range} of ${count(total)}`), steps);
}
