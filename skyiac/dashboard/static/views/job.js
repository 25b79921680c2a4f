// One job: its status, its live log, and the task that it came from.

import { jobPath } from "../api.js";
import { h } from "../dom.js";
import * as format from "../format.js";
import { LogFollower } from "../log.js";
import { jobActions } from "./actions.js";
import {
  ago,
  badge,
  card,
  clusterLink,
  empty,
  facts,
  here,
  jobAsKnown,
  jobLink,
  loadedPage,
  problem,
  stacked,
} from "./parts.js";

const MOST_COLOURED_LINES = 2000;
const LOG_STATES = { connecting: "Connecting…", live: "Live", ended: "Ended", broken: "Reconnecting…" };

/** `render` draws the page again, for when the log's state changes. */
export function jobPage(cluster, id, query, render) {
  const path = jobPath(cluster, id);
  const rank = /^\d{1,6}$/.test(query.get("rank")) ? query.get("rank") : "";
  const logQuery = (job) => ({ queue: job.origin.queue, ...(rank && { rank }) });
  let follower;

  const close = () => {
    follower?.close();
    follower = null;
  };

  const log = (job) => {
    const known = follower?.state ?? "connecting";
    const state = known === "live" && job.status === "UNKNOWN" ? "broken" : known;
    const download = `${path}/log?${new URLSearchParams({ ...logQuery(job), signature: job.log_signature })}`;
    const tools = h(
      "div.tools",
      h(`span.log-state.${state}`, LOG_STATES[state]),
      job.num_nodes > 1 && rankChoice(job, rank),
      h("a.button", { href: download, download: true }, "Download all"),
    );
    const silence = job.ended_at
      ? "The job printed nothing."
      : job.attempts
        ? "No output yet."
        : "The job has not started.";
    const attributes = { id: "log", tabindex: 0, role: "log", "aria-live": "off", "aria-label": "Output" };
    const output = h("div.log", {
      ...attributes,
      "data-key": "log",
      "data-self-managed": true,
      "data-silence": silence,
    });
    const error = job.status !== "UNKNOWN" && follower?.error?.code !== "offline" && follower?.error;
    return card("Log", tools, error && problem(error), output);
  };

  return {
    key: jobLink(cluster, id),
    trail: [
      [cluster, clusterLink(cluster)],
      [`Job ${id}`, jobLink(cluster, id)],
    ],
    sources: { job: { path, every: 2 } },
    render: (results) =>
      loadedPage(results.job, (data) => {
        const job = jobAsKnown(data, results.job);
        return [summary(cluster, job, results.job.at), log(job), source(job)];
      }),
    rendered: ({ job }) => {
      if (!job.data) return close();
      follower ??= new LogFollower(document.getElementById("log"), `${path}/log/live`, logQuery(job.data), render);
    },
    close,
  };
}

function summary(cluster, job, seenAt) {
  const hasRun = job.started_at && !["PENDING", "UNKNOWN"].includes(job.status);
  const ran = hasRun ? format.between(job.started_at, job.ended_at ?? seenAt) : format.NONE;
  const actions = h("div.tools", jobActions(cluster, job, job));
  return [
    h("div.title", h("h1", job.name ?? `Job ${job.id}`), badge(job.status), actions),
    job.details && h("p.notice", format.sentence(job.details)),
    facts({
      Resources: job.resources,
      Priority: job.priority,
      Submitted: stacked(ago(job.submitted_at), job.user),
      [job.ended_at || job.status === "UNKNOWN" ? "Ran for" : "Running for"]: ran,
      Attempts: job.attempts,
      "Exit code": job.exit_code,
    }),
  ];
}

function rankChoice(job, rank) {
  const ranks = Array.from({ length: job.num_nodes }, (_, each) => String(each));
  const option = (value) => h("option", { value, selected: value === rank }, value ? `Rank ${value}` : "All ranks");
  const onchange = (event) => location.replace(here({ rank: event.target.value }));
  return h("select", { "aria-label": "Rank", onchange }, ["", ...ranks].map(option));
}

function source({ yaml, entrypoint }) {
  const nothing = empty("No task file", "This job was submitted as a command, or from Python.");
  return card(
    "Task",
    null,
    entrypoint && h("pre.entrypoint", entrypoint),
    yaml ? h("pre.yaml", { tabindex: 0, "aria-label": "YAML" }, coloured(yaml)) : !entrypoint && nothing,
  );
}

/** Highlights YAML keys and comments, line by line. A long file stays plain. */
function coloured(yaml) {
  const lines = yaml.split("\n");
  if (lines.length > MOST_COLOURED_LINES) return yaml;
  return lines.map((line) => {
    if (line.trimStart().startsWith("#")) return h("span.comment", `${line}\n`);
    const key = /^[ -]*[\w~/][\w~/.-]*:(?= |$)/.exec(line)?.[0] ?? "";
    return [key && h("span.key", key), `${line.slice(key.length)}\n`];
  });
}
