// All clusters and volumes, with their cost.

import { h } from "../dom.js";
import * as format from "../format.js";
import {
  ago,
  badge,
  card,
  clusterAsKnown,
  clusterBadge,
  clusterLink,
  empty,
  here,
  loadedPage,
  pageNumber,
  pager,
  prose,
  role,
  stacked,
  table,
} from "./parts.js";

const PAGE_SIZE = 25;
const ENDED_PAGE_SIZE = 5;

export const overviewPage = (query) => ({
  key: "overview",
  trail: [],
  sources: { overview: { path: "/api/overview", every: 4 } },
  render: ({ overview }) => [
    h("div.title", h("h1", "Overview")),
    loadedPage(overview, (data) => {
      const clusters = data.clusters.map((cluster) => clusterAsKnown(cluster, overview));
      return body({ ...data, clusters }, query);
    }),
  ],
});

const body = (data, query) => [
  tiles(data),
  clusters(data.clusters, query),
  volumes(data.volumes, query),
  data.ended.length > 0 && ended(data, query),
  h(
    "footer.small-print",
    Object.entries(data.elsewhere).map(([backend, names]) =>
      h(
        "p",
        "Another backend holds clusters that are not counted here: ",
        h("code", backend),
        ` has ${names.join(", ")}.`,
      ),
    ),
    h("p", "Costs are estimates from list prices. Backend: ", h("code", data.backend)),
  ),
];

function tiles({ clusters, total, ended_count }) {
  const up = clusters.filter((cluster) => cluster.status === "UP");
  const gpus = format.sum(up.map((each) => each.num_nodes * format.sum(Object.values(each.accelerators ?? {}))));
  const active = clusters.filter((cluster) => ["UP", "PENDING"].includes(cluster.status));
  const jobs = (group) => format.sum(active.map((cluster) => format.jobTally(cluster.jobs ?? {})[group]));
  const unpriced = total.unpriced > 0 && `${format.count(total.unpriced)} without a known price`;
  const daily = total.hourly_cost !== null && `${format.dollars(total.hourly_cost * 24, 0)} a day`;
  const history = ended_count ? `with ${format.count(ended_count)} that ended` : "by clusters and volumes";
  const unknown = clusters.filter((cluster) => cluster.status === "UNKNOWN").length;
  const known = (number) => (unknown && !up.length ? format.NONE : format.count(number));
  const note = (text) =>
    [(up.length || !unknown) && text, unknown && `${format.plural(unknown, "cluster")} unknown`]
      .filter(Boolean)
      .join(", ");
  const tile = (name, figure, note) => h("div.card", h("dt", name), h("dd", h("b", figure), h("span", note)));
  return h(
    "dl.tiles",
    tile("Cost now", format.rate(total.hourly_cost), [daily, unpriced].filter(Boolean).join(", ")),
    tile("Spent so far", format.spent({ spent: total.spent, is_complete: !total.unpriced }), history),
    tile("Clusters up", `${known(up.length)} of ${clusters.length}`, note(`with ${format.plural(gpus, "accelerator")}`)),
    tile("Jobs running", known(jobs("running")), note(`${format.count(jobs("waiting"))} waiting`)),
  );
}

function clusters(all, query) {
  if (!all.length) {
    const advice = prose("`skyiac init` writes a task to start from, and `skyiac up task.yaml` runs it.");
    return card("Clusters", null, empty("No clusters yet", advice));
  }
  const text = query.get("q") ?? "";
  const status = (each) => each.serving ?? each.status;
  const words = (each) => [each.name, each.infra, status(each), each.workspace, each.project, format.resources(each)];
  const matching = all.filter((each) => words(each).join(" ").toLowerCase().includes(text.trim().toLowerCase()));
  const oninput = (event) => location.replace(here({ q: event.target.value, page: null }));
  const filter = h("input", {
    type: "search",
    placeholder: "Filter",
    "aria-label": "Filter clusters",
    value: text,
    oninput,
  });
  const group = (each) =>
    [role(each), each.project, each.workspace !== "default" && each.workspace].filter(Boolean).join(" · ");
  const columns = {
    "Name.name": (each) => stacked(h("a", { href: clusterLink(each.name) }, each.name), group(each)),
    Status: (each) => h("span", { title: each.details }, clusterBadge(each)),
    Infra: (each) => each.infra,
    Resources: (each) => stacked(format.resources(each), format.machine(each)),
    Jobs: jobs,
    Age: (each) =>
      stacked(
        each.made_at ? format.between(each.made_at) : format.NONE,
        each.autostop && format.autostop(each.autostop),
      ),
    "Cost.number": (each) => format.rate(each.hourly_cost),
    "Spent.number": (each) => format.spent(each.spend),
  };
  const nothing = empty("No cluster matches", "The filter looks at names, infra, resources, status and workspace.");
  return card("Clusters", filter, matching.length ? paged(columns, matching, query, "page") : nothing);
}

function jobs(cluster) {
  if (!cluster.jobs) return cluster.details && h("div.second.wraps", prose(cluster.details));
  const { running, waiting, failed } = format.jobTally(cluster.jobs);
  const now = [running && `${format.count(running)} running`, waiting && `${format.count(waiting)} waiting`];
  return stacked(now.filter(Boolean).join(", ") || "Idle", failed > 0 && `${format.count(failed)} failed`);
}

function volumes(all, query) {
  const users = (each) =>
    each.used_by.map((name, index) => [index > 0 && ", ", h("a", { href: clusterLink(name) }, name)]);
  const columns = {
    "Name.name": (each) => stacked(each.name, each.borrowed && "borrowed"),
    Status: (each) => badge(each.status),
    Infra: (each) => each.infra,
    Type: (each) => each.type,
    "Used by.wraps": (each) => (each.used_by.length ? users(each) : null),
    "Size.number": (each) => each.size_gib && `${format.count(each.size_gib)} GiB`,
    "Cost.number": (each) => format.dollars(each.monthly_cost) + (each.monthly_cost === null ? "" : "/month"),
    "Spent.number": (each) => format.spent(each.spend),
  };
  const nothing = empty(
    "No volumes",
    prose("A volume keeps data when its cluster ends. `skyiac volumes apply FILE` makes one."),
  );
  return card("Volumes", null, all.length ? paged(columns, all, query, "volumes") : nothing);
}

function ended({ ended, ended_count }, query) {
  const columns = {
    "Name.name": (each) => stacked(each.name, each.kind === "volume" && "volume"),
    Infra: (each) => each.infra,
    Resources: (each) => each.resources,
    Ended: (each) => ago(each.ended_at),
    "Lifetime.number": (each) => format.between(each.made_at, each.ended_at),
    "Spent.number": format.spent,
  };
  const more =
    ended_count > ended.length &&
    h("span.second", prose(`The latest ${ended.length}. \`skyiac cost --all\` lists all.`));
  return card("Ended", more, paged(columns, ended, query, "ended", ENDED_PAGE_SIZE));
}

function paged(columns, rows, query, name, size = PAGE_SIZE) {
  const page = Math.min(pageNumber(query, name), Math.ceil(rows.length / size));
  const shown = rows.slice((page - 1) * size, page * size);
  return [table(columns, shown, (row) => `${row.name} ${row.made_at}`), pager(name, page, size, rows.length)];
}
