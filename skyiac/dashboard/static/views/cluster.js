// One cluster: what it is, who held its GPUs, and its queue.

import { clusterPath } from "../api.js";
import { h } from "../dom.js";
import * as format from "../format.js";
import { jobActions } from "./actions.js";
import {
  ago,
  badge,
  card,
  clusterAsKnown,
  clusterBadge,
  clusterLink,
  empty,
  facts,
  jobAsKnown,
  jobLink,
  loaded,
  loadedPage,
  pageNumber,
  pager,
  prose,
  role,
  stacked,
  table,
  tabs,
} from "./parts.js";
import { timeline } from "./timeline.js";

const SPANS = { 900: "15 min", 3600: "1 hour", 86400: "1 day", 604800: "1 week" };

export function clusterPage(name, query) {
  const view = query.get("view") === "ended" ? "ended" : "active";
  const span = Object.hasOwn(SPANS, query.get("span")) ? query.get("span") : "86400";

  const body = (cluster, results) => {
    const head = [h("div.title", h("h1", name), clusterBadge(cluster)), summary(cluster)];
    if (!hasQueue(cluster)) return [head, card("Queue", null, atRest(cluster))];
    const hasNodes = cluster.status !== "PENDING" && !results.timeline.error;
    const gpus = hasNodes && results.timeline.data?.nodes.some((devices) => devices.length > 0);
    return [
      head,
      cluster.details && !results.jobs.error && h("p.notice", prose(format.sentence(cluster.details))),
      gpus && card("GPUs", tabs("Time span", "span", SPANS, span), timeline(name, results.timeline.data)),
      card(
        "Queue",
        views(results.jobs.data, view),
        loaded(results.jobs, (page) => queue(name, page, results.jobs)),
      ),
    ];
  };
  return {
    key: clusterLink(name),
    trail: [[name, clusterLink(name)]],
    sources: {
      cluster: { path: clusterPath(name), every: 5 },
      jobs: { path: `${clusterPath(name)}/jobs?view=${view}&page=${pageNumber(query, "page")}`, every: 2 },
      timeline: { path: `${clusterPath(name)}/timeline?seconds=${span}`, every: 4 },
    },
    render: (results) => loadedPage(results.cluster, (data) => body(clusterAsKnown(data, results.cluster), results)),
  };
}

// A cluster that is pending at its target, such as Slurm, takes jobs already. One in the launch queue does not.
const hasQueue = ({ status, jobs }) => (status === "PENDING" ? Boolean(jobs) : !["STOPPED", "GONE"].includes(status));

function summary(cluster) {
  const ports = Object.entries(cluster.endpoints).map(([port, address]) => h("div", `${port} → ${address}`));
  return facts({
    ...(role(cluster) && { Role: stacked(role(cluster), cluster.endpoint) }),
    Infra: cluster.infra,
    Resources: stacked(format.resources(cluster), format.machine(cluster)),
    Cost: stacked(
      format.rate(cluster.hourly_cost),
      cluster.spend?.spent > 0 && `${format.spent(cluster.spend)} so far`,
    ),
    Created: ago(cluster.made_at),
    Owner: stacked(cluster.project ?? cluster.made_by, cluster.workspace !== "default" && cluster.workspace),
    Autostop: format.autostop(cluster.autostop),
    Head: stacked(cluster.head_ip || format.NONE, ports.length > 0 && ports),
  });
}

function atRest({ name, status, details }) {
  if (status === "PENDING")
    return empty(
      "The cluster waits in the launch queue",
      prose(`${format.sentence(details)} \`skyiac down ${name}\` withdraws it.`),
    );
  return status === "STOPPED"
    ? empty("The cluster is stopped", prose(`Its queue is on its disk. \`skyiac start ${name}\` starts it again.`))
    : empty(
        "The cluster is gone",
        prose(`\`skyiac up\` with its file brings it back, and \`skyiac down ${name}\` forgets it.`),
      );
}

function views(page, view) {
  const { running, waiting, ended } = format.jobTally(page?.counts ?? {});
  const label = (text, number) => [text, page && h("span.count", format.count(number))];
  const choices = { active: label("Active", running + waiting), ended: label("Ended", ended) };
  return tabs("Jobs to show", "view", choices, view, { page: null });
}

function queue(cluster, { total, page, page_size, is_ended, ...data }, result) {
  const jobs = data.jobs.map((job) => jobAsKnown(job, result));
  if (!total && is_ended)
    return empty("No job has ended yet", "Jobs come here when they succeed, fail or are cancelled.");
  if (!total) return empty("Nothing runs or waits", prose(`\`skyiac exec ${cluster} -- COMMAND\` queues a job.`));
  const shared = {
    "ID.id": (job) => job.id,
    "Job.name": (job) => stacked(h("a", { href: jobLink(cluster, job.id) }, job.name ?? `Job ${job.id}`), job.user),
    Status: (job) => badge(job.status),
    "Priority.number": (job) => job.priority,
    Resources: (job) => job.resources,
    "Details.wraps.details": details,
  };
  const own = is_ended
    ? {
        Ended: (job) => ago(job.ended_at),
        "Ran for.number": (job) => job.started_at && format.between(job.started_at, job.ended_at),
      }
    : { "Time.number": (job) => time(job, result.at), "Actions.actions": (job) => jobActions(cluster, job, data) };
  const rows = jobs.length
    ? table({ ...shared, ...own }, jobs, (job) => job.id)
    : empty("This page is past the queue's end");
  return [rows, pager("page", page, page_size, total)];
}

const details = (job) => job.details ?? (job.attempts > 1 ? `attempt ${job.attempts}` : "");

function time(job, seenAt) {
  if (job.status === "UNKNOWN") return null;
  const waits = ["PENDING", "RECOVERING"].includes(job.status) || !job.started_at;
  return stacked(format.between(waits ? job.submitted_at : job.started_at, seenAt), waits && "in the queue");
}
